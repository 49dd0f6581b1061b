"""Typed models of every file and reply that is read or written."""
