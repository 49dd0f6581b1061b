"""`report.html`: one file that needs no network. docs/report.md describes it."""

from trufflebench.report.html.page import REPORT_FILE, write_report

__all__ = ["REPORT_FILE", "write_report"]
