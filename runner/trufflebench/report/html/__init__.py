"""`report.html`: one file that needs no network. docs/report.md describes it."""

from trufflebench.report.html.page import write_report

__all__ = ["write_report"]
