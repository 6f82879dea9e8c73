"""From the bytes of records to events, and from scores to messages. Nothing here does IO."""
