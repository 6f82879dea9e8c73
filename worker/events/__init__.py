"""What an event is: its records, paths, times, values, card numbers and limits. No IO."""
