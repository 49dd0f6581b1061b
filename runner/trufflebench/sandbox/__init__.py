"""Where a subject lives: one interface, with Docker and the bare host behind it."""
