"""One arm's rehearsal: the passes of a run, with the same proofs, on generated corpora."""

from collections.abc import Iterator, Set
from dataclasses import replace
from pathlib import Path

from trufflebench.execution.config import Config
from trufflebench.execution.preflight import Arm
from trufflebench.execution.rehearsal.assumptions import AT_ONCE, Assumptions
from trufflebench.execution.rehearsal.corpus import write_corpora
from trufflebench.execution.rehearsal.observations import Observation, raw_reply
from trufflebench.passes.prepared import PreparedCache
from trufflebench.passes.running import Pass
from trufflebench.passes.spec import Indexing, MountedCorpus, PassSpec, Watch
from trufflebench.record.events import Call, Caution, Check, Event
from trufflebench.record.journal import Journal
from trufflebench.sandbox.interface import Backend
from trufflebench.sources.contents import fingerprint
from trufflebench.subjects.registry import FINGERPRINTED
from trufflebench.support import progress
from trufflebench.support.errors import ArmError
from trufflebench.support.locations import cache_directory, scratch_directory
from trufflebench.support.tokens import Tokenizer
from trufflebench.telemetry.presence import claim_cards
from trufflebench.workloads.registry import WORKLOADS

_CLIENTS = 4


def needed_by(config: Config) -> Set[str]:
    workloads = [WORKLOADS[name] for name in config.workloads]
    at_once = [AT_ONCE for it in workloads if it.is_timed]
    return {"search", *at_once, *(verb for it in workloads for verb in it.verbs)}


def rehearse(arm: Arm, config: Config, backend: Backend) -> list[Observation]:
    """It ends at the first check that would end a run's arm."""
    with (
        scratch_directory(cache_directory("scratch"), "pass-") as scratch,
        claim_cards(arm.cards),
        progress.step(f"{arm.name}: rehearsing"),
    ):
        notes, index = _Notes(scratch / arm.name), PreparedCache.of(arm.record, {"": str(scratch)})
        spec = PassSpec(
            number=1,
            host="",
            job=Indexing(cache=index),
            setup=arm.setup,
            container=config.container,
            cards=arm.cards,
            corpora=_mounted(write_corpora(scratch / "corpora.d")),  # no arm's name has a dot
            index=None,
            watches=arm.model_watches,
        )
        try:
            first = Pass(spec, notes, backend)
            if arm.checks_card:
                with first.layout() as layout, first.subject_in(layout) as subject:
                    subject.driver.check_card()
            first.make_index(index)
            second = Pass(spec.model_copy(update={"index": index.directory}), notes, backend)
            for observation in _try_calls(second, arm, config):
                notes.seen.append(observation)
        except ArmError as error:
            notes.end_with(error)
        finally:
            index.discard()
            index.unfinished().discard()
    return [replace(it, arm=arm.name) for it in notes.seen]


def _try_calls(current: Pass, arm: Arm, config: Config) -> Iterator[Observation]:
    adapter, needed, vocabulary = current.adapter, needed_by(config), arm.setup.vocabulary
    with (
        current.measured_subject(must_name_root="ctx" in needed) as subject,
        subject.phase("measure"),
    ):
        yield from Assumptions(
            subject,
            adapter.verbs,
            needed,
            clients=adapter.searches_at_once(config.arms[arm.name]) or _CLIENTS,
            crosses_corpora=adapter.searches_many_corpora and config.scope == "all",
            tokenizer=Tokenizer(vocabulary) if vocabulary else None,
        ).observe()


def _mounted(roots: dict[str, Path]) -> dict[str, MountedCorpus]:
    return {
        name: MountedCorpus(
            name=name,
            root=root,
            fingerprint=fingerprint(root, FINGERPRINTED),
            snapshot=None,
            watch=Watch.of_cache_entry(root, "the rehearsal's corpus"),
        )
        for name, root in roots.items()
    }


class _Notes(Journal):
    """Turns the checks and warnings of passes into observations, one of each name."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self.seen: list[Observation] = []
        self._calls: list[Call] = []  # since the last check

    def warn(self, message: str) -> None:
        self.event(Caution(message=message))

    def event(self, event: Event) -> None:
        match event:
            case Call():
                self._calls.append(event)
            case Caution():
                self.seen.append(Observation("pass", "warning", event.message))
            case Check(passed=False):
                self._fail(event.name, event.detail)
            case Check() if all(it.check != event.name for it in self.seen):
                self.seen.append(Observation(event.name, "ok", event.detail))
        if isinstance(event, Check) and event.name != "inputs":  # a failed pass checks those too
            self._calls = []

    def end_with(self, error: ArmError) -> None:
        if not any(f"{it.check}: {it.message}" == str(error) for it in self.seen):
            self._fail("pass", str(error))

    def _fail(self, check: str, message: str) -> None:
        """The last call may only have asked why the last search was not ready."""
        shown = [it for it in self._calls[:-1] if it.operation == "search"][-1:] + self._calls[-1:]
        if shown and shown[-1].operation == "search":
            del shown[:-1]
        reply = [line for it in shown for line in raw_reply(it)]
        self.seen.append(Observation(check, "failure", message, reply=reply))
