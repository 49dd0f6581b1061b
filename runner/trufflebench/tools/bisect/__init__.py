"""SearchResult the commit that moved a metric. `search` and `ends` decide, and `runs` measures."""
