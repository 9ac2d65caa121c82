"""Tells the user how a run ended, wherever they are."""
