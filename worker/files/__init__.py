"""Reading, fitting on and scoring users' files."""
