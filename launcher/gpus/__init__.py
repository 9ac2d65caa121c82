"""Reads the cards, chooses among them and holds the chosen ones."""
