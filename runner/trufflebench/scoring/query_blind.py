"""The scores of a ranking that never reads the query.

It lists the files that the corpus's other tasks label most. Where a few files hold most answers it
scores well, and a tool's score then says little about its search.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence

from trufflebench.scoring.evidence import recall_within_budgets
from trufflebench.scoring.ranking import RANKS_GRADED, ndcg_at_10, ranking_scores
from trufflebench.scoring.replies import Hit, Location, location_of
from trufflebench.scoring.scores import Means, Scores, means_of
from trufflebench.tasks.task import Task


class BlindRow(Scores):
    task_id: str
    file_recall_at_10: float


class QueryBlind(Means):
    mean_file_recall_at_10: float
    mrr: float
    tasks: list[BlindRow]


def query_blind(tasks: Sequence[Task], graded: Container[str]) -> QueryBlind | None:
    """`tasks` is the whole manifest, so that a task scores the same whichever others are run."""
    rows = [
        BlindRow(
            task_id=task.id,
            hits_emitted=len(ranking),
            **ranking_scores(ranking, _files(task)),
            ndcg_at_10=ndcg_at_10([Hit(file) for file in ranking], task.labels, {}),
            label_coverage=0,  # it lists files, and shows no source
            **recall_within_budgets([], len(task.labels)),
        )
        for task, ranking in blind_rankings(tasks)
        if task.id in graded
    ]
    return QueryBlind(**means_of(rows), tasks=rows) if rows else None


def blind_rankings(tasks: Sequence[Task]) -> Iterator[tuple[Task, list[Location]]]:
    """A task counts once for each file that it labels, and never for itself. Ties go by path."""
    counts = Counter(file for task in tasks for file in _files(task))
    ranked = defaultdict(list)
    for file in sorted(counts, key=lambda it: (-counts[it], it)):
        ranked[file.corpus].append(file)
    for task in tasks:
        own = _files(task)
        # Leaving the task out lowers only its own files, so the page lies among these.
        leaders = ranked[task.corpus][: RANKS_GRADED + len(own)]
        others = sorted((-(counts[it] - (it in own)), it) for it in leaders)
        yield task, [file for count, file in others if count][:RANKS_GRADED]


def _files(task: Task) -> set[Location]:
    return {location_of(label) for label in task.labels}
