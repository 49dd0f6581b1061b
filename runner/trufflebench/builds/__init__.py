"""Images and pinned binaries."""
