"""Behaviour features: what each card and terminal has been doing, in files and in the stream."""
