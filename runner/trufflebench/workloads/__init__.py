"""What is asked of an arm. Each workload is one folder."""
