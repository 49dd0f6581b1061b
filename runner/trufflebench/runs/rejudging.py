"""Whether an arm of a run with `--keep-going` is void, by today's rules of readiness."""

from trufflebench.record.events import AttemptEnd, Call, Check, Event, PassStart, Stamp
from trufflebench.scoring.replies import Exchange
from trufflebench.workloads.workload import GradingInputs


class Rejudging:
    """Reads every event, those of passes that were run again too: a void arm gets no new try."""

    def __init__(self, inputs: GradingInputs) -> None:
        self._inputs, self._parser = inputs, inputs.adapter.parser(inputs.arm, {})
        self._last_search: Exchange | None = None
        self._in_attempt: list[Exchange] = []
        self.failed: dict[str, Check] = {}  # the first of each name that still fails
        self.lifted: list[Check] = []  # checks that failed in the run, but pass today's rules

    def add(self, stamp: Stamp, event: Event) -> None:
        match event:
            case PassStart():
                self._parser = self._inputs.adapter.parser(self._inputs.arm, event.roots)
                self._in_attempt = []
            case Call(operation="search"):
                self._last_search = Exchange(event, self._parser)
                if stamp.attempt:
                    self._in_attempt.append(self._last_search)
            case Check(kept_going=True):
                search = self._last_search if event.of_last_search else None
                if search and search.readiness.problem is None:
                    self.lifted.append(event)
                else:
                    self.failed.setdefault(event.name, event)
            case AttemptEnd():
                graded, self._in_attempt = [] if event.unready else self._in_attempt, []
                for fallback in filter(None, (it.readiness.fallback for it in graded)):
                    detail = f"task {stamp.task} was not ready: {fallback}"
                    check = Check(name="searches", passed=False, detail=detail)
                    self.failed.setdefault(check.name, check)

    @property
    def reason(self) -> str | None:
        """Why the arm is void, if it is."""
        return next((f"{it.name}: {it.detail}" for it in self.failed.values()), None)

    @property
    def warnings(self) -> list[str]:
        return [
            f"it was void when it ran ({it.name}: {it.detail}), but that now counts as ready"
            for it in self.lifted[:1]
        ]
