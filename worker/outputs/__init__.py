"""What scoring sends out: alerts with their reasons, and dead letters."""
