"""The programs under test, each behind an adapter."""
