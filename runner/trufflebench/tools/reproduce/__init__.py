"""Running a stored run again, from its record."""
