"""The run directory: its files, and the models of what they hold."""
