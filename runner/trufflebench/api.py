"""What `import trufflebench` gives. docs/python.md describes it, and the command line calls it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from trufflebench.record.run import REPORT_FILE
from trufflebench.record.summary import Summary
from trufflebench.report.export_csv import task_rows
from trufflebench.runs.comparing import arms_of_run, compare_sources, known_metrics, presentations
from trufflebench.runs.naming import run_directory
from trufflebench.runs.reading import graded_run
from trufflebench.support.errors import InputError, Problems
from trufflebench.verdicts.comparison import Comparison
from trufflebench.verdicts.metrics import DEFAULT_DETECTABLE

__all__ = ["Comparison", "InputError", "Run", "compare", "load", "run"]

_Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Run:
    """A run that has ended."""

    directory: Path  # absolute, so that a change of working directory cannot swap the run
    summary: Summary = field(repr=False)

    @property
    def report(self) -> Path:
        return self.directory / REPORT_FILE

    @property
    def passed(self) -> bool:
        """Whether `trufflebench run` would exit with 0."""
        return self.summary.passed

    def rows(self, *, grader: str | None = None) -> list[dict[str, Any]]:
        """One for each arm, workload and task or trial, with the CSV's columns."""
        problems = Problems()
        arms = arms_of_run(graded_run(str(self.directory), problems, grader))
        problems.raise_if_any()
        return list(task_rows(arms, presentations()))

    def __fspath__(self) -> str:
        return str(self.directory)


def run(
    config: _Path,
    *,
    arms: Sequence[str] = (),
    tasks: Sequence[str] = (),
    exclude_tasks: Sequence[str] = (),
    manifest: _Path | None = None,
    binaries: Mapping[str, _Path] | None = None,
    sandbox: Literal["docker", "local"] = "docker",
    executor: Literal["local", "ray"] = "local",
    out: _Path | None = None,
    resume: bool = False,
    reindex: bool = False,
    reuse_cache: bool = False,
    keep_going: bool = False,
) -> Run:
    """Builds, runs and grades a config. An arm that fails raises nothing: see `Run.passed`."""
    from trufflebench.execution.controller import conduct  # `load` needs none of its imports
    from trufflebench.execution.selection import Request

    if reindex and reuse_cache:
        raise InputError("--reindex and --reuse-cache contradict each other. Keep one.")
    if sandbox not in ("docker", "local"):
        raise InputError(f"sandbox: cannot use {sandbox!r}. Use 'docker' or 'local'.")
    if executor not in ("local", "ray"):
        raise InputError(f"executor: cannot use {executor!r}. Use 'local' or 'ray'.")
    request = Request(
        Path(config),
        _listed(arms),
        _listed(tasks),
        {name: Path(it) for name, it in (binaries or {}).items()},
        excluded_tasks=_listed(exclude_tasks),
        manifest=Path(manifest) if manifest else None,
        sandbox=sandbox,
        executor=executor,
        out=Path(out) if out else None,
        resume=resume,
        reindex=reindex,
        reuse_cache=reuse_cache,
        keep_going=keep_going,
    )
    directory, summary = conduct(request)
    return Run(directory.absolute(), summary)


def load(directory: _Path) -> Run:
    """A stored run, or the newest for "latest". A damaged one raises InputError."""
    problems = Problems()
    stored = graded_run(str(run_directory(os.fspath(directory))), problems)
    problems.raise_if_any()
    return Run(stored.directory.absolute(), stored.summary)


def compare(
    *runs: _Path,
    baseline: str | None = None,
    metrics: Sequence[str] = (),
    exclude_tasks: Sequence[str] = (),
    allow_drift: bool = False,
    detect: float = DEFAULT_DETECTABLE,
    grader: str | None = None,
) -> Comparison:
    """Each is a Run, a directory or "RUN:ARM". `metrics` are tested besides the usual ones."""
    if not runs:
        raise InputError("there is nothing to compare. Name a run.")
    if not 0 < detect <= 1:
        raise InputError(f"--detect: cannot use {detect}. Give a share above 0 and up to 1.")
    return compare_sources(
        [os.fspath(it) for it in runs],
        baseline,
        allow_drift=allow_drift,
        detectable=detect,
        grader=grader,
        asked=known_metrics(_listed(metrics)),
        excluded_tasks=_listed(exclude_tasks),
    )


def _listed(names: Sequence[str]) -> list[str]:
    """One name would otherwise be read as its letters."""
    return [names] if isinstance(names, str) else list(names)
