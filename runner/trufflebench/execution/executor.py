"""Running a pass on this host."""

from contextlib import nullcontext
from pathlib import Path

from trufflebench.passes.indexing import make_index
from trufflebench.passes.running import Pass
from trufflebench.passes.spec import CardCheck, Indexing, PassSpec, Work
from trufflebench.record.journal import Journal
from trufflebench.sandbox.interface import Backend
from trufflebench.support import progress
from trufflebench.telemetry.card_locks import claim_cards, claim_latency
from trufflebench.workloads.registry import WORKLOADS


def run_pass(spec: PassSpec, out: Path, backend: Backend) -> None:
    """Adds its lines to the journals in `out`. ArmError means that its arm cannot go on."""
    journal = Journal(out)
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
                make_index(current, cache)
            case Work() as work:
                workload = WORKLOADS[work.workload]
                with (
                    claim_latency() if workload.is_timed else nullcontext(),
                    journal.at(round=work.round, workload=work.workload),
                    progress.step(f"{journal.name}: {work.title}") as step,
                ):
                    workload.capture(current, work, step)
