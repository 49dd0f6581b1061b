"""Finding the commit that moved a metric. `search` decides, and `runs` measures."""
