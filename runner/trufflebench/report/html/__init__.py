"""`report.html`: one file that needs no network. docs/report.md describes it."""

from trufflebench.report.html.page import check_report, write_report

__all__ = ["check_report", "write_report"]
