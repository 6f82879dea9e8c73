"""A seeded run of workers under faults, and a check from outside that they lost nothing."""
