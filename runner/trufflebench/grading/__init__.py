"""Scores, as pure functions of a run's raw records and the labelled files."""
