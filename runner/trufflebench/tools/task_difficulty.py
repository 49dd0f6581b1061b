"""What a set of tasks gives away to a ranking that never reads the query."""

from trufflebench.scoring.query_blind import QueryBlind, query_blind
from trufflebench.tasks.task import Manifest
from trufflebench.verdicts.verdicts import fewest_pairs


def query_blind_of(manifest: Manifest) -> QueryBlind:
    blind = query_blind(manifest.tasks, {task.id for task in manifest.tasks})
    assert blind  # a manifest has a task
    return blind


def in_words(blind: QueryBlind) -> list[str]:
    lines = [
        "A ranking that never reads the query gets a File Recall@10 of "
        f"{blind.mean_file_recall_at_10:.3f} and an MRR of {blind.mrr:.3f}."
    ]
    room, needed = sum(it.file_recall_at_10 < 1 for it in blind.tasks), fewest_pairs(1)
    if room < needed:
        lines.append(
            f"No arm can clearly beat that recall: it misses a file in {room} of the tasks, and a "
            f"verdict needs {needed}. Mine more commits, or judge by MRR or label coverage."
        )
    else:
        lines.append("The score of an arm that does not clearly beat it says little of its search.")
    return lines
