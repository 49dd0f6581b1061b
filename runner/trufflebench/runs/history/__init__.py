"""Many runs of one benchmark, read as a history."""
