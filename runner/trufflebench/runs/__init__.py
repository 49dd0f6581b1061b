"""Stored runs: reading, grading, comparing and exporting them."""
