"""Measuring the runner itself, on subjects whose truth is known without it."""
