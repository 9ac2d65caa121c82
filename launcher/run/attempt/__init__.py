"""Runs the command once, relaying and watching its output."""
