"""The log of every score and the values behind it, with its index and its sample."""
