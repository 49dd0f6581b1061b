"""Corpora and other files from outside: git, hash-checked downloads, snapshots."""
