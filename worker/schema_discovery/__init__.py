"""Guesses a schema from a sample of events."""
