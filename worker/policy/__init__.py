"""Which events are worth an analyst's time. No IO."""
