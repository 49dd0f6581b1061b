"""Running a pass on this host."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from trufflebench.passes.running import Pass
from trufflebench.passes.spec import CardCheck, Indexing, PassSpec, Work
from trufflebench.record.events import OtherRun
from trufflebench.record.journal import Journal
from trufflebench.record.seals import seal, seal_leftovers
from trufflebench.sandbox.interface import Backend
from trufflebench.support import progress
from trufflebench.support.errors import ArmError, InputError
from trufflebench.support.locks import opened
from trufflebench.telemetry.presence import Presence, claim_cards, claim_latency
from trufflebench.workloads.registry import WORKLOADS

ARM_FAILURES = (ArmError, InputError, OSError)  # any other exception is a bug, or an interruption


def run_pass(spec: PassSpec, out: Path, backend: Backend) -> None:
    """Adds its lines to the journals in `out`, and seals them however the pass ends.

    ArmError means that its arm cannot go on.
    """
    journal, job = Journal(out), spec.job
    corpora = (it.name + " (in place)" * (not it.snapshot) for it in spec.corpora.values())
    about: dict[str, Any] = {
        "pass_number": spec.number,
        "part": f"{job.kind} of {', '.join(corpora)}",
        "host": spec.host,
        "hardware": spec.hardware,
        "snapshots": {
            name: it.snapshot or it.fingerprint.digest for name, it in spec.corpora.items()
        },
    }
    if isinstance(job, Work):
        about |= job.model_dump(include={"round", "workload", "snapshot", "part", "seed"})
    seal_leftovers(out)
    try:
        _do_job(spec, journal, backend)
    except BaseException:
        with suppress(OSError):  # on a full disk, a resumed run seals it
            seal(out, "cut_short", **about)
        raise
    seal(out, "finished", **about)


def _do_job(spec: PassSpec, journal: Journal, backend: Backend) -> None:
    with claim_cards(spec.cards), journal.at(pass_number=spec.number):
        current = Pass(spec, journal, backend)
        match spec.job:
            case CardCheck():
                with (
                    progress.step(f"{journal.name}: checking the GPU's vectors"),
                    current.layout() as layout,
                    current.subject_in(layout) as subject,
                ):
                    subject.driver.check_card()
            case Indexing(cache=cache):
                current.make_index(cache)
            case Work() as work:
                workload = WORKLOADS[work.workload]
                journal.keeps_going = spec.keeps_going  # never in indexing, which later runs reuse
                with (
                    claim_latency() if workload.is_timed else nullcontext(),
                    journal.at(round=work.round, workload=work.workload),
                    _noting_other_runs(spec.presence, journal),
                    progress.step(f"{journal.name}: {work.title}") as step,
                ):
                    step.detail = "warming up"
                    workload.capture(current, work, step)


@contextmanager
def _noting_other_runs(presence_file: Path | None, journal: Journal) -> Iterator[None]:
    """Enter it after taking every lock, so that a run which we only waited for is not noted."""
    if presence_file is None:
        yield
        return
    with opened(presence_file) as descriptor:
        presence = Presence(descriptor, presence_file)
        at_start = presence.others()
        yield
        for run in dict.fromkeys([*at_start, *presence.others()]):
            journal.event(OtherRun(run=run))
