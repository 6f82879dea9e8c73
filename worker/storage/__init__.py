"""Redis: the connection, and leases."""
