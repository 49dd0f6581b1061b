"""Driving a binary that speaks trufflepig's command line."""
