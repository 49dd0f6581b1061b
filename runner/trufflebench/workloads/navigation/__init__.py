"""The navigation workload: a replay in which the labels choose each next call."""
