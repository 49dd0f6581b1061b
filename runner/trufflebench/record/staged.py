"""The journals of passes that run side by side.

A seal covers neighbouring lines, so each such pass writes a folder of its own, which is added to
its arm's journals when it ends.
"""

import shutil
from contextlib import ExitStack
from pathlib import Path

from trufflebench.record.seals import JOURNALS, read_seals, seal, seal_leftovers

_PREFIX = "under-way-"


def staging_for(arm_directory: Path, pass_number: int) -> Path:
    """The path ends in the arm's name, because a journal is named after its folder."""
    staged = arm_directory / f"{_PREFIX}{pass_number}" / arm_directory.name
    staged.mkdir(parents=True)
    return staged


def adopt(staged: Path) -> None:
    """Moves the pass's lines and seal to its arm, once, however often this was interrupted."""
    arm_directory = staged.parent.parent
    if all((staged / name).exists() for name in JOURNALS):
        seal_leftovers(staged)
        seal_leftovers(arm_directory)
        known = {it.pass_number for it in read_seals(arm_directory) if it.kind != "resumed"}
        for made in read_seals(staged)[:1]:
            if made.pass_number not in known:
                append_sealed(staged, arm_directory)
    shutil.rmtree(staged.parent)


def append_sealed(source: Path, arm_directory: Path) -> None:
    """Adds the sealed lines of one folder's journals to another's, seal by seal."""
    seal_leftovers(arm_directory)
    with ExitStack() as opened:
        files = {name: opened.enter_context((source / name).open("rb")) for name in JOURNALS}
        for made in read_seals(source):
            for name, file in files.items():
                with (arm_directory / name).open("ab") as journal:
                    journal.write(file.read(made.lines[name].size_bytes))
            seal(arm_directory, **made.model_dump(exclude={"number", "lines"}))


def adopt_leftovers(arm_directory: Path) -> None:
    for folder in sorted(arm_directory.glob(f"{_PREFIX}*")):
        adopt(folder / arm_directory.name)
