"""Finding what trufflebench made, and removing it when nothing uses it."""
