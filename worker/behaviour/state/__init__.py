"""The stream's behaviour state, and how it is stored in Kafka and restored."""
