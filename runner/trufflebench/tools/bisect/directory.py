"""A bisection's directory: its conditions, and the runs, pairs and skips that it keeps."""

import hashlib
import itertools
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

from trufflebench.execution.preflight import Plan
from trufflebench.record.run import RUN_FILE, SUMMARY_FILE, render_record, write_record
from trufflebench.record.summary import ArmSummary
from trufflebench.report.presentation import GradedRun
from trufflebench.runs.comparing import arms_of_run
from trufflebench.runs.directory import check_usable, default_parent, hide_from_git
from trufflebench.support.documents import parse_json, read_bytes, validate
from trufflebench.support.errors import InputError
from trufflebench.support.locations import taking_turns
from trufflebench.tools.bisect.record import CONDITIONS_FILE, Conditions
from trufflebench.verdicts.arms import ArmResults
from trufflebench.workloads.registry import summary_model


class Run(GradedRun):
    """A run of one arm."""

    @property
    def arm(self) -> ArmSummary:
        [only] = self.summary.arms.values()
        return only

    @property
    def results(self) -> ArmResults:
        [only] = arms_of_run(self)
        return only


def conditions_of(plan: Plan) -> Conditions:
    [arm], workset, build = plan.arms, plan.workset, plan.arms[0].record.build
    return Conditions(
        config=_digest(
            plan.config.model_dump(mode="json", exclude={"arms", "builds"}),
            (arm.name, plan.config.arms[arm.name].model_dump(mode="json"), build.features),
            plan.request.reuse_cache,
        ),
        manifest=hashlib.sha256(workset.manifest_content).hexdigest(),
        tasks=_digest([task.id for task in workset.tasks]),
        corpora=_digest(
            {name: it.fingerprint for name, it in workset.corpora.items()},
            sorted(workset.labelled.stale),
        ),
        runtime=_digest(
            arm.record.model_dump(mode="json", exclude={"build"}),
            (build.toolchain, build.packages, arm.setup.settings, plan.vocabulary is not None),
        ),
        host=_digest(plan.host.name, plan.host.cpu, plan.host.kernel, version("trufflebench")),
    )


def check_out(out: Path | None) -> None:
    if out and (out / RUN_FILE).is_file():
        raise InputError(f"--out: {out} is a run's directory. Name a new one, or a bisection's.")
    if not (out and (out / CONDITIONS_FILE).is_file()):
        check_usable(out, resume=False)


class Directory:
    def __init__(self, path: Path, conditions: Conditions) -> None:
        self.path, self._conditions = path, conditions
        self.runs: list[Run] = []
        for file in sorted(path.glob(f"runs/*/{SUMMARY_FILE}")):
            with suppress(InputError):  # a damaged run is made again
                self.runs.append(Run(file.parent, validate(summary_model(), _read(file), file)))

    def differences(self, conditions: Conditions) -> str:
        return ", ".join(
            name for name, digest in conditions if digest != getattr(self._conditions, name)
        )

    def runs_of(self, binary_sha256: str | None) -> list[Run]:
        return [run for run in self.runs if run.arm.build.binary_sha256 == binary_sha256]

    def new_run(self, commit: str) -> Path:
        """An unused directory, so that the files of an interrupted run are left alone."""
        paths = (self.path / "runs" / f"{commit[:12]}-{number}" for number in itertools.count(1))
        return next(path for path in paths if not path.exists())

    def pairs_of(self, first: str, second: str) -> list[tuple[Run, Run]]:
        """The runs that were made in turns for two commits."""
        file, by_name = self._pairs_file(first, second), {it.directory.name: it for it in self.runs}
        lines = file.read_text(errors="replace").splitlines() if file.is_file() else []
        names = (line.partition(" ") for line in lines)
        return [(by_name[a], by_name[b]) for a, _, b in names if a in by_name and b in by_name]

    def note_pair(self, first: str, second: str, runs: Sequence[Run]) -> None:
        file = self._pairs_file(first, second)
        file.parent.mkdir(exist_ok=True)
        with file.open("a") as lines:
            print(*(run.directory.name for run in runs), file=lines)

    def _pairs_file(self, first: str, second: str) -> Path:
        return self.path / "pairs" / f"{first[:12]}-{second[:12]}.txt"

    def skip_reason(self, commit: str) -> str | None:
        file = self._skip_file(commit)
        return file.read_text(errors="replace").strip() if file.is_file() else None

    def note_skip(self, commit: str, reason: str) -> None:
        self._skip_file(commit).parent.mkdir(exist_ok=True)
        self._skip_file(commit).write_text(reason + "\n", errors="replace")

    def _skip_file(self, commit: str) -> Path:
        return self.path / "skipped" / f"{commit[:12]}.txt"


@contextmanager
def open_directory(plan: Plan, out: Path | None) -> Iterator[Directory]:
    """By default it is named for its conditions, so that the same command finds it again."""
    conditions = conditions_of(plan)
    name = f"{plan.request.config.stem}-{plan.arms[0].name}-{_digest(render_record(conditions)):.8}"
    path = out or default_parent() / f"bisect-{name}"
    with taking_turns(f"bisect-{_digest(str(path.resolve()))}", f"finish with {path}"):
        check_out(path)
        file = path / CONDITIONS_FILE
        if not file.is_file():
            path.mkdir(parents=True, exist_ok=True)
            write_record(file, conditions)
        directory = Directory(path, validate(Conditions, _read(file), file))
        if changed := directory.differences(conditions):
            raise InputError(
                f"--out: the runs in {path} were made under other conditions ({changed}). "
                "Name a new directory, or drop --out."
            )
        hide_from_git(path)
        yield directory


def _read(file: Path) -> object:
    return parse_json(file, read_bytes(file))


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
