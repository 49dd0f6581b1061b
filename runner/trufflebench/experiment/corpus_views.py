"""What a trial sees of its corpus: a copy of just the files that trufflepig would index.

A mount over `.git` would not do. Git's ignore rules would then bind rg and the index differently,
and ignored build output can hold later revisions too.
"""

import shutil
from pathlib import Path

from trufflebench.errors import ArmError
from trufflebench.sources.tree import make_world_readable
from trufflebench.sources.walk import indexable_files


def copy_view(root: Path, view: Path) -> None:
    view.mkdir()
    try:
        for path in indexable_files(root):
            (view / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(root / path, view / path)  # with its time, which a kept index goes by
    except OSError as error:
        raise ArmError(f"{root} could not be copied for the trials: {error}") from error
    make_world_readable(view)
