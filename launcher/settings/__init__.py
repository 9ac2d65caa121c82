"""Writes a setting where the job keeps it: a flag, a config or a constant."""
