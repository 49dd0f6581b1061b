"""The grade of one trial of a version-2 trace: the labels that its replies found, and its cost."""

import os
import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from trufflebench.scoring.evidence import Evidence
from trufflebench.scoring.usage import Usage, limits_exceeded, total
from trufflebench.subjects.trufflepig.parser import ReplyParser
from trufflebench.subjects.trufflepig.replies import RawHit, RawShow
from trufflebench.subjects.trufflepig.trace import RawHits, ReportedUsage, TraceEvent
from trufflebench.subjects.trufflepig.wire import decode_path
from trufflebench.support.paths import encode_path
from trufflebench.tasks.task import Label, Limits, Manifest, Task
from trufflebench.tasks.version_2 import written_label

_Located = TypeVar("_Located", RawHit, RawShow)
_SUMMED = ("stdout_bytes", "stderr_bytes", "elapsed_seconds")
INVALID_SNAPSHOT = "invalid_snapshot"


@dataclass(frozen=True)
class RecordedRoots:
    """Where a subject may have seen one corpus."""

    paths: Collection[str]
    directory_names: Collection[str] = ()  # any directory of such a name, on any machine

    def accepts(self, root: str) -> bool:
        if root in self.paths:
            return True
        nested = any(root.startswith(f"{path}/") for path in self.paths)
        return not nested and os.path.basename(root) in self.directory_names


class _Relocator:
    """Restates one trial's replies as if its corpus had been at `ROOT`."""

    ROOT = "/corpus"

    def __init__(self, task: Task, corpora: Collection[str], recorded: RecordedRoots) -> None:
        self._corpus, self._corpora, self._recorded = task.corpus, corpora, recorded
        self._paths = {label.path.encode() for label in task.labels}
        names = (re.escape(os.path.basename(label.path)) for label in task.labels)
        # A labelled file's name, or an escape that could hide one.
        self._clue = re.compile("|".join([r"[%\\]", *names]))
        self.accepted: set[str] = set()
        self.unrecognized: set[str] = set()  # roots under which a labelled path earned nothing

    def labelled_hits(self, hits: RawHits) -> Iterator[RawHit]:
        for raw in hits:
            written = f"{raw.get('path')} {raw.get('file')} {raw.get('uri')}"
            if self._clue.search(written) and (hit := self.relocate(RawHit.model_validate(raw))):
                yield hit

    def relocate(self, reply: _Located) -> _Located | None:
        """None unless it names a labelled file of the task's corpus."""
        if reply.member != self._corpus and reply.member in self._corpora:
            return None
        written = decode_path(reply.path or reply.file or reply.uri or "") or b""
        if written.startswith(b"/"):
            path = self._within_a_root(written)
        else:
            location = reply.locate({self._corpus: self.ROOT})
            path = location.path if location else None
        if path is None or path not in self._paths:
            return None
        update = {"path": f"{self.ROOT}/{encode_path(path)}"}
        if isinstance(reply, RawShow) and reply.repository is not None:
            root = decode_path(reply.repository) if isinstance(reply.repository, str) else None
            if root is None or not self._is_root(root):
                return None
            update["repository"] = self.ROOT
        return reply.model_copy(update=update)

    def _within_a_root(self, absolute: bytes) -> bytes | None:
        # The longest first: `src/lib.rs` is not the labelled `lib.rs` of a root `src`.
        for path in sorted(self._paths, key=len, reverse=True):
            if absolute.endswith(b"/" + path) and self._is_root(absolute[: -len(path) - 1]):
                return path
        return None

    def _is_root(self, encoded: bytes) -> bool:
        root = os.fsdecode(encoded)
        if root.startswith("/") and self._recorded.accepts(root):
            self.accepted.add(root)
            return True
        if not any(root.startswith(f"{path}/") for path in self._recorded.paths):
            self.unrecognized.add(root)
        return False


class _TrialUsage:
    """What a trial cost, from what its events report of themselves."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._calls: list[Usage] = []
        self._input_tokens: list[int | None] = []
        self.absent_fields: set[str] = set()

    def add(self, reported: ReportedUsage) -> None:
        self._calls.append(
            Usage(
                tool_calls=max(1, reported.tool_calls or 0),  # no event is free
                stdout_bytes=reported.stdout_bytes or 0,
                stderr_bytes=reported.stderr_bytes or 0,
                latency_seconds=reported.elapsed_seconds or 0.0,
                tokenizer=reported.tokenizer,
                emitted_tokens=reported.tokens,
                emitted_tokens_lower_bound=reported.tokens or 0,
                token_cost_censored=reported.tokens is None or bool(reported.token_cost_censored),
            )
        )
        self._input_tokens.append(reported.input_tokens)
        self.absent_fields.update(
            f"usage.{field}" for field in _SUMMED if getattr(reported, field) is None
        )
        if reported.tokens is None:
            self.absent_fields.add("usage.emitted_tokens")

    def exceeded(self) -> list[str]:
        return limits_exceeded(self._calls, self._limits)

    def events_within_limits(self) -> int:
        """How many of the first events stay within every limit."""
        counts = range(1, min(len(self._calls), self._limits.maximum_tool_calls) + 1)
        if not self.exceeded():
            return len(counts)
        return bisect_left(
            counts, True, key=lambda count: bool(limits_exceeded(self._calls[:count], self._limits))
        )

    def record(self) -> dict[str, Any]:
        spent = total(self._calls)
        names = {call.tokenizer for call in self._calls if call.emitted_tokens_lower_bound}
        # Counts from different tokenizers cannot be added.
        known = "usage.emitted_tokens" not in self.absent_fields and len(names - {None}) <= 1
        inputs = [count for count in self._input_tokens if count is not None]
        return {
            "tool_calls": spent.tool_calls,
            "stdout_bytes": spent.stdout_bytes,
            "stderr_bytes": spent.stderr_bytes,
            "elapsed_seconds": spent.latency_seconds,
            "emitted_tokens": spent.emitted_tokens_lower_bound if known else None,
            "input_tokens": sum(inputs) if inputs and inputs == self._input_tokens else None,
            "tokenizer": names.pop() if known and len(names) == 1 else None,
            "token_cost_censored": spent.token_cost_censored or not known,
            "emitted_tokens_lower_bound": spent.emitted_tokens_lower_bound,
        }


class _Findings:
    """What a trial's replies have discovered and evidenced so far."""

    def __init__(self, task: Task, relocator: _Relocator, by_sha256: Mapping[str, bytes]) -> None:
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
    relocator = _Relocator(task, manifest.corpora, recorded)
    findings = None if by_sha256 is None else _Findings(task, relocator, by_sha256)
    usage, absent = _TrialUsage(manifest.limits), set()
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
