"""Which tasks are so alike that they are one piece of evidence."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping

from trufflebench.tasks.task import Task


def clusters_of(ids: Iterable[str], tasks: Mapping[str, Task]) -> list[list[str]]:
    """Tasks with one query or one set of labels, directly or through others, form a cluster.

    A task that `tasks` does not describe stands alone.
    """
    marks = {id: list(_marks(tasks[id])) if id in tasks else [] for id in ids}
    bearers = defaultdict(list)
    for id, own in marks.items():
        for mark in own:
            bearers[mark].append(id)
    clusters, placed = [], set()
    for first in marks:
        if first in placed:
            continue
        cluster = [first]
        placed.add(first)
        for id in cluster:  # it grows on the way
            for mark in marks[id]:
                joining = [it for it in bearers.pop(mark, ()) if it not in placed]
                placed.update(joining)
                cluster += joining
        clusters.append(cluster)
    return clusters


def _marks(task: Task) -> Iterator[Hashable]:
    yield frozenset(task.corpora), " ".join(task.query.casefold().split())
    # The whole set, since one much-labelled file would otherwise chain most tasks together.
    if task.labels:
        yield frozenset((it.corpus, it.path, it.span) for it in task.labels)
