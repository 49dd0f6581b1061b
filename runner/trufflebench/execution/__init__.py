"""From a config to a run directory: checks, builds, passes and resuming."""
