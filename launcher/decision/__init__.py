"""Decides what follows a failure. Everything here is pure."""
