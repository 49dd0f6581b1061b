"""The adapter for trufflepig, and for the built-in engine, which has the same protocol."""
