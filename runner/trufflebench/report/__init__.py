"""A run's summary, laid out for people."""
