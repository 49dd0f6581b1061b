"""Which passes count in a run of format 1. It has no seals, and was resumed task by task."""

from pathlib import Path

from trufflebench.record import events
from trufflebench.record.journal import read_events


def _spoils_its_pass(check: events.Check) -> bool:
    """Whether no search of the pass worked, or what it read changed. None of its tasks counts."""
    return check.name in ("searches", "inputs") and not check.passed


def redone_passes(arm_directory: Path) -> set[int]:
    """The numbers of those that a later pass replaces whole."""
    redone: set[int] = set()
    fruitless: set[int] = set()  # unfinished, and with no task to keep
    latest: dict[int | str | None, int] = {}  # a latency pass by round, an index's by its key
    last_ended = 0
    for stamp, event in read_events(
        arm_directory, *(it for it in events.CORE_EVENTS if it is not events.Call)
    ):
        number = stamp.pass_number or 0
        match event:
            case events.PassStart() if stamp.workload != "trials":
                fruitless.add(number)
            case events.AttemptEnd() if event.is_final:
                fruitless.discard(number)
            case events.Check() if _spoils_its_pass(event) and stamp.workload != "trials":
                fruitless.add(number)
            case events.Resumed():
                redone |= fruitless
            case events.PassEnd():
                fruitless.discard(number)
                last_ended = number
                if stamp.workload == "latency":
                    redone.add(latest.get(stamp.round, 0))
                    latest[stamp.round] = number
            case events.CacheReady() if not event.reused:
                redone.add(latest.get(event.key, 0))
                latest[event.key] = last_ended
    return redone - {0}
