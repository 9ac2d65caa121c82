"""Reads an attempt's output and names its failure."""
