"""Reads a ladder file into plain data."""
