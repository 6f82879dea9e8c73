"""Fitting on, scoring and evaluating files, with no servers."""
