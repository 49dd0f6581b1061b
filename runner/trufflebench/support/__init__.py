"""What any part may use: errors, progress, locks, files and token counts."""
