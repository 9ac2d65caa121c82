"""Checks a machine before a night depends on it."""
