"""A bisection: its input checked, its ends measured, then the search."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from trufflebench.execution.preflight import Plan, plan_run
from trufflebench.execution.selection import Request, Selection
from trufflebench.record.run import render_record
from trufflebench.scoring.replies import location_of
from trufflebench.sources.corpora import locate_source
from trufflebench.support import progress
from trufflebench.support.errors import InputError, Problems
from trufflebench.support.outputs import Outputs
from trufflebench.telemetry.presence import present
from trufflebench.tools.bisect import noise, readings
from trufflebench.tools.bisect.directory import check_out, open_directory
from trufflebench.tools.bisect.history import History, Revisions, read_history
from trufflebench.tools.bisect.record import (
    BISECTION_FILE,
    Bisection,
    Outcome,
    RankingChange,
    TriedCommit,
    Verdict,
)
from trufflebench.tools.bisect.rendering import figure
from trufflebench.tools.bisect.runs import Measured, Runs
from trufflebench.tools.bisect.search import Ends, SearchResult, find_first_bad


def run_bisection(
    request: Request, revisions: Revisions, metric: str | None, *, force: bool = False
) -> tuple[Path, Bisection]:
    """`request` names one arm, and its `out` is the bisection's directory."""
    build, history, metrics = _check_input(request, revisions, metric)
    # The plan names a folder inside the directory, since a run needs an unused one.
    inside = request.out and request.out / "planned"
    verb = ["bisect", str(request.config.absolute()), "--good", history.good, "--bad", history.bad]
    verb += ["--metric", metric] if metric else []
    verb += ["--first-parent"] if revisions.first_parent else []
    verb += [word for commit in sorted(history.skipped) for word in ("--skip", commit)]
    with present(request.config.name):  # so that `clean` spares the images that this builds
        good = plan_run(replace(request, revisions={build: history.good}, out=inside, verb=verb))
    with open_directory(good, request.out) as directory, present(request.config.name) as presence:
        outputs, result = Outputs("bisect", force, owns_names=True), directory.path / BISECTION_FILE
        outputs.check(result)
        runs = Runs(good, history, directory, presence)
        try:
            bisection = _Bisector(good, history, runs, metrics).run()
        except KeyboardInterrupt:
            progress.log.warning("Run the same command again to resume from %s", directory.path)
            raise
        outputs.write({result: render_record(bisection).encode("ascii")})
    return directory.path, bisection


def _check_input(
    request: Request, revisions: Revisions, metric: str | None
) -> tuple[str, History, list[str]]:
    problems = Problems()
    selection = Selection(request, problems)
    problems.raise_if_any()
    with problems.collecting():
        check_out(request.out)
    with problems.collecting():
        metrics = readings.choose_metrics(metric, selection.config, has_tasks=bool(request.tasks))
    [(name, build)] = selection.builds.items()
    source = None
    with problems.blaming(request.config, f"builds.{name}"):
        if not build.source:
            kind = "the baseline engine" if build.baseline else "an installed tool"
            kind = "a prebuilt binary" if build.binary else kind
            raise InputError(
                f"is {kind}, which has no commits. Choose an --arm whose build has a source."
            )
        source = locate_source(build.source, request.config)
    if source:
        with problems.collecting():
            history = read_history(source, revisions)
    problems.raise_if_any()
    return name, history, metrics


class _Bisector:
    def __init__(self, good: Plan, history: History, runs: Runs, metrics: list[str]) -> None:
        self._plan, self._history, self._runs = good, history, runs
        self._measured: dict[str, Measured] = {}
        self._steps: dict[str, TriedCommit] = {}

        progress.log.info("Measuring each end twice")
        self._measured[history.good], self._measured[history.bad] = runs.of_ends()
        self._metric = next(filter(self._separates_the_ends, metrics), metrics[0])
        self._metrics_tried = metrics
        self._ends = self._ends_by(self._metric)
        self._is_time = readings.is_time(self._metric)
        self._is_noisy = self._is_time or self._ends.vary
        self._between_ends = 0.0  # for a noisy metric, the change that the paired test found

    def run(self) -> Bisection:
        history = self._history
        good, bad = (self._measured[it] for it in (history.good, history.bad))
        is_measured = self._ends.good and self._ends.bad
        if self._is_noisy and is_measured and good.binary_sha256 != bad.binary_sha256:
            self._between_ends = self._tested_change(history.good, history.bad)
            self._ends = self._ends_by(self._metric)
        ends = [self._add_step(history.good, "good"), self._add_step(history.bad, "bad")]
        for end in ends:
            self._announce(end, f"the {end.verdict} end")
        for end in ends:
            if end.reason:
                fix = "Choose another end, metric or task."
                reason = f"at the {end.verdict} end, {end.reason.rstrip('.')}. {fix}"
                return self._record("end_not_measured", reason=reason)
        if not self._between_ends if self._is_noisy else self._ends.overlap:
            return self._record("ends_overlap", reason=self._explain_overlap(*ends))
        found = find_first_bad(history.parents, history.good, self._judge)
        return self._confirm(found) if self._is_noisy else self._describe(found)

    def _judge(self, commit: str, candidates: int) -> Verdict:
        steps = max(1, math.ceil(math.log2(candidates)))
        progress.log.info(
            "Trying %.12s (candidates: %d, steps: about %d)", commit, candidates, steps
        )
        self._measured[commit] = self._runs.of_commit(commit)
        step = self._add_step(commit, self._verdict(commit))
        self._announce(step, step.verdict)
        return step.verdict

    def _announce(self, step: TriedCommit, role: str) -> None:
        said = step.reason or f"{self._metric} {', '.join(map(figure, step.values))}"
        progress.log.info("%.12s is %s: %s (%s)", step.commit, role, said, step.subject)

    def _verdict(self, commit: str) -> Verdict:
        if not (values := self._values(commit, self._metric)):
            return "skipped"
        if not self._is_noisy:
            return self._ends.verdict(values[0])
        good = self._history.good
        of_good = self._measured[good]
        changes = self._paired_changes(good, commit, noise.PAIRS_TO_PLACE)
        self._measured[good] = of_good
        return noise.place(changes, self._between_ends) if changes else "skipped"

    def _paired_changes(self, first: str, second: str, count: int) -> list[float]:
        """Empty if a run has no value. The pairs become the two commits' runs."""
        for commit, runs in zip(
            (first, second), self._runs.in_pairs(first, second, count), strict=True
        ):
            self._measured[commit] = replace(self._measured[commit], runs=runs)
        before, after = (self._values(it, self._metric) for it in (first, second))
        return noise.differences(before, after, is_time=self._is_time) if before and after else []

    def _tested_change(self, first: str, second: str) -> float:
        count = noise.PAIRS_TO_TEST
        progress.log.info("Running %.12s and %.12s in turns, %d times each", first, second, count)
        changes = self._paired_changes(first, second, count)
        return noise.significant_change(changes) if changes else 0

    def _confirm(self, found: SearchResult) -> Bisection:
        """Noise can misplace a commit, so the two that the search ends between are tested too."""
        before, after = found.before, found.candidates[-1]
        change = self._tested_change(before, after)
        for commit in (before, after):
            self._add_step(commit, self._steps[commit].verdict)
        if change * self._between_ends > 0:
            return self._describe(found, change / self._between_ends)
        reason = (
            f"the search ended between {before[:12]} and {after[:12]}, but the paired test does "
            "not find the change there. It may be spread over several commits. Raise `rounds` in "
            "the config, or use an idle host."
        )
        return self._record("not_confirmed", reason=reason)

    def _values(self, commit: str, metric: str) -> list[float]:
        """Empty unless every run has one."""
        values = [readings.value(run, metric) for run in self._measured[commit].runs]
        return [] if None in values else [value for value in values if value is not None]

    def _ends_by(self, metric: str) -> Ends:
        history = self._history
        return Ends(self._values(history.good, metric), self._values(history.bad, metric))

    def _separates_the_ends(self, metric: str) -> bool:
        ends = self._ends_by(metric)
        return bool(ends.good and ends.bad) and not ends.overlap

    def _add_step(self, commit: str, verdict: Verdict) -> TriedCommit:
        measured, values = self._measured[commit], self._values(commit, self._metric)
        made_of = {run.arm.build.commit for run in measured.runs} - {commit}
        unknown = (
            readings.why_unknown(run, self._metric)
            for run in measured.runs
            if readings.value(run, self._metric) is None
        )
        self._steps[commit] = TriedCommit(
            commit=commit,
            subject=self._history.subject(commit),
            verdict=verdict,
            values=values,
            runs=[f"runs/{run.directory.name}" for run in measured.runs],
            binary_sha256=measured.binary_sha256,
            same_binary_as=next(iter(made_of), None),
            reason=next(unknown, measured.reason),
        )
        return self._steps[commit]

    def _explain_overlap(self, good: TriedCommit, bad: TriedCommit) -> str:
        if good.binary_sha256 == bad.binary_sha256:
            return "both ends compile to the same binary. Check the revisions and the features."
        if len({*good.values, *bad.values}) == 1:
            tried = ", ".join(self._metrics_tried)
            return f"the ends do not differ in {tried}. Try another --metric, or a wider range."
        return (
            "the paired test finds no difference between the ends, so theirs may be noise. "
            "Raise `rounds` in the config, use an idle host, or try a wider range."
        )

    def _describe(self, found: SearchResult, share: float | None = None) -> Bisection:
        before, after = self._steps[found.before], self._steps[found.candidates[-1]]
        is_certain = len(found.candidates) == 1
        return self._record(
            "found" if is_certain else "ambiguous",
            reason=None if is_certain else "skipped commits hide which candidate is the first bad",
            first_bad=after.commit if is_certain else None,
            candidates=found.candidates,
            before=before.commit,
            after=after.commit,
            share_of_change=share or self._ends.share(fmean(before.values), fmean(after.values)),
            changes=self._ranking_changes(before, after),
            notes=[*self._notes(found), *dict.fromkeys(self._warnings(before, after))],
        )

    def _ranking_changes(self, *steps: TriedCommit) -> list[RankingChange]:
        """The tasks that differ between two commits. Those that moved most come first."""
        metric = self._metric
        old, new = (
            readings.task_results(self._measured[it.commit].runs[0], metric) for it in steps
        )
        changes = (
            RankingChange(
                task_id=task.id,
                query=task.query,
                labelled=sorted({location_of(label).spelt for label in task.labels}),
                value_before=old[task.id].values.get(metric),
                value_after=new[task.id].values.get(metric),
                ranking_before=old[task.id].ranking or [],
                ranking_after=new[task.id].ranking or [],
            )
            for task in self._plan.workset.valid_tasks
            if task.id in old and task.id in new
        )
        differing = (it for it in changes if it.movement or it.ranking_before != it.ranking_after)
        return sorted(differing, key=lambda it: it.movement, reverse=True)

    def _notes(self, found: SearchResult) -> Iterator[str]:
        if found.branches_left_out:
            yield (
                "A merged branch was forked from a commit that is not known to be good, so only "
                "descendants of the good end were searched."
            )
        if self._plan.request.reuse_cache:
            yield (
                "With --reuse-cache each index began as another commit's, so a change to indexing "
                "may have been missed, or blamed on the wrong commit."
            )
        if self._is_noisy:
            yield (
                f"{self._metric} varies from run to run, so the ends, and the commits before and "
                f"after, were each told apart by a paired test over {noise.PAIRS_TO_TEST} pairs."
            )
        rises = fmean(self._ends.bad) > fmean(self._ends.good)
        if rises == readings.more_is_better(self._metric):
            yield "The bad end has the better value, so this change is an improvement."

    def _warnings(self, *steps: TriedCommit) -> Iterator[str]:
        for step in steps:
            for run in self._measured[step.commit].runs:
                yield from (f"At {step.commit[:12]}: {warning}" for warning in run.arm.warnings)

    def _record(self, outcome: Outcome, **found: Any) -> Bisection:
        workset = self._plan.workset
        return Bisection(
            outcome=outcome,
            arm=self._plan.arms[0].name,
            metric=self._metric,
            split=workset.manifest.split,
            task_ids=[task.id for task in workset.tasks],
            void_tasks=workset.labelled.stale,
            good=self._history.good,
            bad=self._history.bad,
            commits=len(self._history.parents),
            builds=sum(step.binary_sha256 is not None for step in self._steps.values()),
            steps=list(self._steps.values()),
            **found,
        )
