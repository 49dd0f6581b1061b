"""The retrieval workload: one search for each task, then a look at each hit."""
