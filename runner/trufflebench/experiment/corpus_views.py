"""What a trial sees of its corpus: a copy of just the files that trufflepig would index.

A mount over `.git` would not do. Git's ignore rules would then bind rg and the index differently,
and ignored build output can hold later revisions too.
"""

import json
import shutil
from collections.abc import Collection
from pathlib import Path

from trufflebench.analysis.likeness import some
from trufflebench.errors import ArmError
from trufflebench.formats.manifest import Task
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


def check_no_labels(corpus: str, view: Path, tasks: Collection[Task]) -> None:
    """The run's own manifest is known to lie elsewhere, but a copy or an earlier run may not."""
    files = sorted(path for path in view.rglob("*.json") if path.is_file())
    if found := [str(it.relative_to(view)) for it in files if _holds_labels(it, tasks)]:
        raise ArmError(
            f"{corpus} holds its tasks' labels, which an agent could read: {some(found)}. Move "
            "them out, with any run that they belong to, or name them in the corpus's .ignore. "
            "Then start a new run."
        )


def _holds_labels(file: Path, tasks: Collection[Task]) -> bool:
    """A labelled file's hash alone could be a list of checksums."""
    text = file.read_text(encoding="utf-8", errors="replace")
    return any(
        any(json.dumps(task.id, ensure_ascii=escaped) in text for escaped in (True, False))
        and any(label.sha256 in text for label in task.labels)
        for task in tasks
    )
