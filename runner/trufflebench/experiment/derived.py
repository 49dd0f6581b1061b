"""The files of a run that are a function of its others."""

from pathlib import Path

from trufflebench.formats.run import SUMMARY_FILE, RunRecord, write_record
from trufflebench.formats.summary import Summary


def write_derived(directory: Path, run: RunRecord, summary: Summary) -> None:
    write_record(directory / SUMMARY_FILE, summary)
