"""Published models, in Redis."""
