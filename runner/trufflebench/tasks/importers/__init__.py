"""Public task sets, each read by a file of its own into the one shape of `imported.py`."""
