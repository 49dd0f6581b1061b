"""Tasks and their manifests: reading them, and making them from written tasks or from history."""
