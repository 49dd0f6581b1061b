"""The journals of passes that run side by side.

A seal covers neighbouring lines, so each such pass writes a folder of its own, which is added to
its arm's journals when it ends.
"""

import shutil
from pathlib import Path

from trufflebench.record.seals import JOURNALS, read_seals, seal, seal_leftovers

_PREFIX = "under-way-"


def staging_for(arm_directory: Path, pass_number: int) -> Path:
    """Its last part is the arm's name, which a journal takes for its own."""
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
                for name in JOURNALS:
                    with (arm_directory / name).open("ab") as journal:
                        journal.write((staged / name).read_bytes()[: made.lines[name].size_bytes])
                seal(arm_directory, **made.model_dump(exclude={"number", "lines"}))
    shutil.rmtree(staged.parent)


def adopt_leftovers(arm_directory: Path) -> None:
    for folder in sorted(arm_directory.glob(f"{_PREFIX}*")):
        adopt(folder / arm_directory.name)
