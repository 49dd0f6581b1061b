"""Resource readings, taken from outside the sandbox."""
