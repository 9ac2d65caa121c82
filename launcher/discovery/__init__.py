"""Finds the knobs that the ladder does not declare."""
