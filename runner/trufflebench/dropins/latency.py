"""`measure-latency`: the latency workload, through the caller's launcher."""

import itertools
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO, get_args

from trufflebench.dropins.caller import CallersSubject, CallLog
from trufflebench.dropins.inputs import located
from trufflebench.record.events import Call, Event, Phase
from trufflebench.sandbox.interface import Sandbox
from trufflebench.sandbox.local import local_sandbox
from trufflebench.scoring.replies import Exchange
from trufflebench.subjects.client import Argv, Client, describe_failure
from trufflebench.subjects.registry import DEFAULT_ADAPTER
from trufflebench.subjects.subject import PAGE_BUDGET, Search
from trufflebench.subjects.trufflepig.command_line import words
from trufflebench.subjects.trufflepig.options import Lanes
from trufflebench.subjects.trufflepig.parser import ReplyParser
from trufflebench.subjects.trufflepig.queries import as_sent
from trufflebench.support import progress
from trufflebench.support.documents import json_object, parse_json, read_bytes, validate
from trufflebench.support.errors import InputError, Problems
from trufflebench.support.fields import Maybe, OpenTable, Text
from trufflebench.support.outputs import Outputs
from trufflebench.support.tokens import TOKENIZER, Tokenizer
from trufflebench.telemetry.presence import claim_latency
from trufflebench.workloads.latency.grading import (
    TimedRequest,
    gate_warnings,
    judge_request,
    summarize_latency,
)
from trufflebench.workloads.latency.options import LatencyConfig
from trufflebench.workloads.latency.summary import Series
from trufflebench.workloads.latency.workload import REQUEST_SECONDS, time_first_sights, time_repeats


class _Query(OpenTable):
    id: Maybe[str] = None
    query: Text
    query_is_prose: bool | None = None
    corpus: Maybe[Text] = None


class _Queries(OpenTable):
    tasks: list[_Query]


def read_searches(path: Path, *, by_corpus: bool) -> list[Search]:
    """From a solver bundle or any manifest."""
    tasks, problems = validate(_Queries, parse_json(path, read_bytes(path)), path).tasks, Problems()
    for index, task in enumerate(tasks):
        if by_corpus and not task.corpus:
            problems.add(path, f"tasks[{index}].corpus", "is missing. Add it, or drop --by-corpus.")
    problems.raise_if_any()
    return [
        Search(
            task.id or f"tasks[{index}]",
            as_sent(task.query, task.query_is_prose),
            (by_corpus and task.corpus) or "",
        )
        for index, task in enumerate(tasks)
    ]


def measure_latency(
    program: str,
    searches: list[Search],
    settings: LatencyConfig,
    lanes: Lanes,
    tokenizer: Tokenizer,
    output: Path,
    *,
    warmup_seconds: float,
    force: bool,
) -> dict[str, Any]:
    """For a search with a blank corpus, the launcher chooses one."""
    helper = located(program)

    def argv(verb: str, query: str, corpus: str, _budget: int) -> list[str]:
        return [helper, *(("--member", corpus) if corpus else ()), *words(verb, query)]

    if output.is_dir():
        raise InputError(f"--output: {output} is a directory. Name a file.")
    raw_path = output.with_suffix(".raw.jsonl" if output.suffix == ".jsonl" else ".jsonl")
    outputs = Outputs("measure-latency", force)
    outputs.check(output, raw_path)
    with _growing(raw_path, output, outputs) as growing:
        with claim_latency(), growing.open("w") as raw, local_sandbox(os.environ, None) as sandbox:
            log = _RawLog(raw, lanes, tokenizer)
            with progress.step("Measuring latency") as step:
                launcher = _Launcher(sandbox, argv, log, searches, warmup_seconds)
                time_first_sights(launcher, searches, step, is_warm_up=True)
                time_repeats(launcher, searches, itertools.cycle(searches), settings, step)
        report = _report(settings, log, raw_path)
        text = json.dumps(report, indent=2) + "\n"
        outputs.write({raw_path: growing.read_bytes(), output: text.encode()})
    return report


@contextmanager
def _growing(raw_path: Path, output: Path, outputs: Outputs) -> Iterator[Path]:
    """The file for raw records as they come. It is a temporary one if an earlier result exists."""
    raw_path.parent.mkdir(parents=True, exist_ok=True)
    if not (raw_path.exists() or (output.is_file() and output.stat().st_size)):
        raw_path.touch()
        try:
            yield raw_path
        finally:
            outputs.note(raw_path)
        return
    aside = raw_path.with_name(f"{raw_path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield aside
    except BaseException:
        if aside.exists():
            progress.log.warning("The earlier result stands. The records so far are in %s", aside)
        raise
    aside.unlink()


def _report(settings: LatencyConfig, log: "_RawLog", raw_path: Path) -> dict[str, Any]:
    summary = summarize_latency(log.requests, settings, tokens_known=True, gates_first_seen=False)
    for warning in gate_warnings(summary, DEFAULT_ADAPTER.refusal):
        log.warn(warning)
    if log.first_problem:
        log.warn(f"the first measured request that was not ready: {log.first_problem}")
    times: dict[str, Any] = {"seconds": True, "ready": {"seconds"}}
    # The caller's cache may know every query, so its first series is only a warm-up.
    left_out = dict.fromkeys(get_args(Series), times) | {"first_seen_median_seconds_by_round": True}
    return summary.model_dump(exclude=left_out) | {
        "warmup_requests_excluded": summary.first_seen.requests,
        "tokenizer": TOKENIZER,
        "raw_records": str(raw_path),
        "lanes": [lane for lane, wanted in vars(log.parser.lanes).items() if wanted],
        "warnings": log.warnings,
    }


class _RawLog(CallLog):
    """A request is logged after its whole wave has ended, so counting tokens is never timed."""

    def __init__(self, file: TextIO, lanes: Lanes, tokenizer: Tokenizer) -> None:
        super().__init__()
        self._file, self._tokenizer = file, tokenizer
        # The launcher may switch on more lanes than are checked.
        self.parser = ReplyParser({}, lanes, allows_other_lanes=True)
        self.requests: list[TimedRequest] = []
        self.first_seen: list[Exchange] = []
        self.first_problem: str | None = None

    def event(self, event: Event) -> None:
        if not (isinstance(event, Call) and (series := self.stamp.series)) or event.paused_ns:
            return
        search = Exchange(event, self.parser)
        problem = search.readiness.problem
        judged = judge_request(self.stamp, search, self._tokenizer)
        as_semantic = Exchange(event, replace(self.parser, lanes=Lanes(semantic=True)))
        self.requests.append(judged)
        if series == "first_seen":
            self.first_seen.append(search)
        else:
            self.first_problem = self.first_problem or problem
        record = {
            "phase": "warmup" if series == "first_seen" else series,
            "query": event.argument,
            "elapsed_seconds": event.seconds,
            "semantic_ready": as_semantic.readiness.problem is None,
        }
        if event.ending == "exited":
            record |= {
                "exit_code": event.return_code,
                "emitted_tokens": judged.emitted_tokens,
                "stdout": event.stdout.decode(errors="replace"),
                "stderr": event.stderr.decode(errors="replace"),
            }
        if event.ending != "exited" or json_object(event.stdout) is None:
            record["error"] = describe_failure(event)
        record |= {"unready": problem, "task_id": self.stamp.task, "wave": self.stamp.wave}
        print(json.dumps(record | {"started_ns": event.started_ns}), file=self._file, flush=True)


class _Launcher(CallersSubject):
    _warm_up_scope = "native"

    def __init__(
        self, sandbox: Sandbox, argv: Argv, log: _RawLog, searches: list[Search], wait: float
    ) -> None:
        super().__init__(Client(sandbox, log), argv, log.parser, {}, searches[0].corpus, wait)
        self._log, self._searches = log, searches

    @contextmanager
    def phase(self, phase: Phase) -> Iterator[None]:
        if phase == "measure":
            self._finish_warming()
        with super().phase(phase):
            yield

    def _finish_warming(self) -> None:
        """Repeats the queries that met a loading model, so that no timed request embeds them."""
        seen = zip(self._searches, self._log.first_seen, strict=True)
        cold = [search for search, call in seen if self.still_loading(call)]
        if cold:
            self.warm_up()
        for search in cold if self.will_wait else ():
            self.search_together([search], PAGE_BUDGET, REQUEST_SECONDS)
