"""The learning loop: the trainer collects feedback and starts refits, and the gate judges them."""
