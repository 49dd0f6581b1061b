"""Ranking and evidence metrics, as pure functions of any tool's replies."""
