"""Figures about trufflebench itself. docs/figures.md has the method and the current results."""
