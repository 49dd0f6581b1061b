"""The grade of one trial of a version-2 trace."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from trufflebench.dropins.trace_roots import RecordedRoots, Relocator
from trufflebench.dropins.trace_usage import TrialUsage
from trufflebench.scoring.evidence import Evidence
from trufflebench.subjects.trufflepig.parser import ReplyParser
from trufflebench.subjects.trufflepig.replies import RawShow
from trufflebench.subjects.trufflepig.trace import RawHits, TraceEvent
from trufflebench.tasks.task import Label, Manifest, Task
from trufflebench.tasks.version_2 import written_label

INVALID_SNAPSHOT = "invalid_snapshot"


class _Findings:
    """What a trial's replies have discovered and evidenced so far."""

    def __init__(self, task: Task, relocator: Relocator, by_sha256: Mapping[str, bytes]) -> None:
        self._task, self._relocator = task, relocator
        self._parser = ReplyParser({task.corpus: relocator.ROOT})
        self._discovered: set[bytes] = set()
        self._missed: Sequence[Label] = task.labels
        self.evidence = Evidence(task, by_sha256)

    def add(self, reply: RawHits | RawShow) -> None:
        if isinstance(reply, RawShow):
            if shown := self._relocator.relocate(reply):
                self.evidence.add_excerpt(self._parser.excerpt(shown))
            return
        for hit in map(self._parser.hit, self._relocator.labelled_hits(reply)):
            self.evidence.add_hit(hit)
            if location := hit.location:
                self._discovered.add(location.path)

    def so_far(self) -> tuple[int, Sequence[Label]]:
        """How many labels are discovered, and which are not evidenced."""
        discovered = sum(label.path.encode() in self._discovered for label in self._task.labels)
        if self._missed:
            self._missed = [it for it in self._missed if not self.evidence.is_covered(it)]
        return discovered, self._missed


def grade_trial(
    manifest: Manifest,
    task: Task,
    events: Iterable[TraceEvent],
    recorded: RecordedRoots,
    by_sha256: Mapping[str, bytes] | None,
) -> dict[str, Any]:
    """The graded part of a trial's record. With no frozen bytes, it has a cost and no credit."""
    relocator = Relocator(task, manifest.corpora, recorded)
    findings = None if by_sha256 is None else _Findings(task, relocator, by_sha256)
    usage, absent = TrialUsage(manifest.limits), set()
    after: list[tuple[int, Sequence[Label]]] = [(0, task.labels)]  # by the number of events
    for event in events:
        usage.add(event.usage)
        if findings and event.reply is not None:
            findings.add(event.reply)
            if not event.states_delivery:
                absent.add("complete_delivery")
        if len(after) <= manifest.limits.maximum_tool_calls:
            after.append(findings.so_far() if findings and event.reply else after[-1])
    exceeded, within = usage.exceeded(), usage.events_within_limits()
    grade = _grade(task, *(findings.so_far() if findings else after[0]))
    grade_within_limits = _grade(task, *after[within]) if exceeded else grade
    status = "incomplete" if exceeded else grade["status"]
    if findings:
        absent.update(findings.evidence.absent_fields)
    else:
        status = grade["status"] = grade_within_limits["status"] = INVALID_SNAPSHOT
    return {
        "usage": usage.record(),
        "limits_exceeded": exceeded,
        "grade": grade,
        "status": status,
        "events_within_limits": within,
        "grade_within_limits": grade_within_limits,
        "absent_fields": sorted(absent | usage.absent_fields),
        "recorded_roots": sorted(relocator.accepted),
        "unrecognized_roots": sorted(relocator.unrecognized),
    }


def _grade(task: Task, discovered: int, missed: Sequence[Label]) -> dict[str, Any]:
    return {
        "metadata_discovered": discovered,
        "source_evidenced": len(task.labels) - len(missed),
        "relevant_total": len(task.labels),
        "status": "incomplete" if missed else "complete",
        "missed_evidence": [written_label(label) for label in missed],
    }
