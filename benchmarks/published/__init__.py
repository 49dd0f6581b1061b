"""Real tools through trufflebench, beside the figures that others have published for them."""
