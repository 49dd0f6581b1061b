"""A pass: one life of a sandbox, described by a plain value."""
