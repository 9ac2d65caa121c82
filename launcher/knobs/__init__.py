"""Finds where a job keeps its settings, and what changing them takes."""
