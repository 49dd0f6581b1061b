"""The trials workload: an agent answers each task with and without the subject."""
