"""`report.html`: one file that needs no network. docs/report.md describes it."""
