"""Paired statistics and gates, as pure functions."""
