"""Tools for developing crad."""
