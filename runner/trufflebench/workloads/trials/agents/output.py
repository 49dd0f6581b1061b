"""A command agent's stdout: its answer as plain text, or one JSON event to a line."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from trufflebench.support.fields import OpenTable
from trufflebench.workloads.trials.agents.context import GrowingContext
from trufflebench.workloads.trials.agents.interface import Ending, Tool
from trufflebench.workloads.trials.agents.usage import reported_usage
from trufflebench.workloads.trials.events import ModelTurn

_LONGEST_OUTAGE_SECONDS = 900
_KEPT_REASON_CHARACTERS = 500


class _Turn(OpenTable):
    type: Literal["turn"]
    text: str | None = None
    usage: Any = None
    extends: bool = False  # its request held all of the one before


class _Retry(OpenTable):
    type: Literal["retry"]
    reason: str = "the endpoint failed"


class _Answer(OpenTable):
    type: Literal["answer"]
    text: str


class _Failure(OpenTable):
    type: Literal["failure"]
    outcome: Literal["endpoint_error", "no_answer", "refused", "token_limit", "turn_limit"]
    reason: str = "it gave no reason"


_Event = _Turn | _Retry | _Answer | _Failure
_EVENT: TypeAdapter[_Event] = TypeAdapter(Annotated[_Event, Field(discriminator="type")])


class TextOutput:
    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact, self._unread = redact, bytearray()
        self.size = 0
        self.has_failed = False  # it reported a failure, which overrides its exit code

    def add(self, chunk: bytes) -> None:
        self._unread += chunk
        self.size += len(chunk)

    def note_progress(self) -> None:
        """The agent has just had a reply from its model, or the result of a call."""

    def keep_time(self) -> Ending | None:
        """Called often. Says why the agent must be stopped, if it must."""
        return None

    @property
    def answer(self) -> str | None:
        return self._redact(self._unread.decode(errors="replace")).strip() or None

    @property
    def stray_text(self) -> str:
        """What belongs in the log."""
        return ""

    def ending(self) -> Ending:
        """How the trial ended, going only by what the program printed."""
        if answer := self.answer:
            return Ending("answered", None, answer)
        return Ending("no_answer", "it printed nothing")


class EventOutput(TextOutput):
    """Records each turn as it comes, so that the tokens of a trial that is stopped are kept."""

    def __init__(self, redact: Callable[[str], str], tool: Tool) -> None:
        super().__init__(redact)
        self._tool, self._progress_at = tool, tool.clock.now()
        self._last: _Answer | _Failure | None = None
        self._stray: list[str] = []
        self._fault: str | None = None  # what the program is waiting out
        self._retries, self._waited = 0, 0.0
        self._context = GrowingContext()
        self._cut: Ending | None = None

    def add(self, chunk: bytes) -> None:
        super().add(chunk)
        *lines, self._unread = self._unread.split(b"\n")
        for line in lines:
            try:
                self._take(_EVENT.validate_json(line))
            except ValueError:
                self._stray.append(line.decode(errors="replace"))

    def _take(self, event: _Event) -> None:
        if isinstance(event, _Retry):
            self._fault, self._retries = event.reason, self._retries + 1
        elif isinstance(event, _Turn):
            turn = ModelTurn(
                trial=self._tool.trial,
                text=event.text and self._redact(event.text),
                calls=[],
                finish_reason=None,
                usage=reported_usage(event.usage),
                seconds=None,
                retries=self._retries,
            )
            self._tool.record(turn)
            self._retries = 0
            if not event.extends:
                self._context = GrowingContext()
            self._cut = self._cut or self._context.cut_at(turn.usage)
            self.note_progress()
        else:
            self._last, self.has_failed = event, isinstance(event, _Failure)

    def note_progress(self) -> None:
        self.keep_time()
        self._progress_at, self._fault, self._waited = self._tool.clock.now(), None, 0.0

    def keep_time(self) -> Ending | None:
        """The clock stands still from a failed request until the endpoint has replied again."""
        if self._cut or self._fault is None:
            return self._cut
        self._waited += self._tool.clock.now() - self._progress_at
        self._tool.clock.set_back(self._progress_at)
        if self._waited > _LONGEST_OUTAGE_SECONDS:
            return Ending("endpoint_error", self._reason(self._fault))
        return None

    @property
    def answer(self) -> str | None:
        if not isinstance(self._last, _Answer):
            return None
        return self._redact(self._last.text).strip() or None

    @property
    def stray_text(self) -> str:
        return "\n".join(self._stray)

    def ending(self) -> Ending:
        self.add(b"\n" if self._unread else b"")
        if self._cut:
            return self._cut
        if isinstance(self._last, _Failure):
            return Ending(self._last.outcome, self._reason(self._last.reason))
        if answer := self.answer:
            return Ending("answered", None, answer)
        if self._fault:
            return Ending("endpoint_error", self._reason(self._fault))
        return Ending("no_answer", "it gave no final message")

    def _reason(self, said: str) -> str:
        return " ".join(self._redact(said).split())[:_KEPT_REASON_CHARACTERS]
