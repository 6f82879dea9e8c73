"""The trainer role: one replica at a time collects labels, watches drift and starts refits."""
