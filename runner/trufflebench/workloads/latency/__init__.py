"""The latency workload: searches one at a time, and in concurrent waves."""
