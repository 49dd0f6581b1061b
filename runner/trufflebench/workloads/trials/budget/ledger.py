"""The ledger: admits a trial's calls one at a time, charges them, and logs them."""

import fcntl
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from trufflebench.support.errors import InputError
from trufflebench.support.saved import UnfitFileError, parse_json, read_bytes
from trufflebench.support.staging import write_whole
from trufflebench.support.tokens import Tokenizer
from trufflebench.workloads.trials.budget.delivery import Delivery, Finished, deliver, undelivered

RECORD_TYPE = "trial_tool_call"
INTERRUPTED = "interrupted"
# By status, in the order in which they are tested.
REFUSALS = {
    "maximum_tool_calls": "all {:,g} calls are used",
    "maximum_emitted_tokens": "all {:,.0f} tokens are used",
    "task_timeout_seconds": "all {:,g} seconds have passed",
}

Command = list[str] | str
Runner = Callable[[float], Finished]  # given the seconds that are left

_IN_FLIGHT = "call_in_flight"
State = dict[str, Any]
_FRESH: State = {"calls": 0, "emitted_tokens": 0, "started_at": None, "elapsed_seconds": 0.0}
_COUNTS = ("calls", "emitted_tokens", "refusals")
_TIMES = ("started_at", "elapsed_seconds")
_LARGEST = 2**53
_LEAST_STEP_SECONDS = 0.01  # less is the time between reading the two clocks
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class Budget(NamedTuple):
    """A manifest's limits, as `Budget(**dict(manifest.limits))`. The defaults are upstream's."""

    maximum_tool_calls: int = 12
    maximum_emitted_tokens: int = 12_000
    maximum_output_tokens_per_call: int = 900
    task_timeout_seconds: float = 600


class Ledger:
    """One trial's account. Threads and processes may share its files."""

    def __init__(
        self,
        state: Path,
        log: Path,
        budget: Budget,
        tokenizer: Tokenizer,
        *,
        durable: bool = True,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """Unless `durable`, the state need not outlast a crash of the host."""
        self._durable, self._clock = durable, clock
        # Every name of one state file must lead to one lock.
        self._state, self._log = Path(os.path.realpath(state)), Path(os.path.realpath(log))
        self._lock = Path(f"{self._state}.lock")
        self._budget, self._tokenizer = budget, tokenizer
        if self._log in (self._state, self._lock):
            raise InputError(f"{log}: is the state file or its lock. Give the log another path.")

    def call(
        self, command: Command, run: Runner, hand_over: Callable[[Delivery], None] | None = None
    ) -> Delivery:
        """Refuse the command, or charge for it and `run` it. `hand_over` runs under the lock."""
        with self._locked_log() as log:
            state = read_state(self._state)
            self._follow_clock(state)
            self._write_off(state, log)
            delivery = self._refuse(command, state, log) or self._admit(command, run, state, log)
            if hand_over:
                hand_over(delivery)
            return delivery

    @contextmanager
    def _locked_log(self) -> Iterator[BinaryIO]:
        for path in (self._state, self._log):
            path.parent.mkdir(parents=True, exist_ok=True)
        with self._lock.open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with self._log.open("a+b") as log:  # now, so that no call runs that cannot be logged
                yield log

    def _follow_clock(self, state: State) -> None:
        """`started_at` is a date, so it moves with any step of the wall clock within one boot."""
        boot, offset = _BOOT_ID.read_text().strip(), time.time() - self._clock()
        if state.get("boot_id") == boot and state["started_at"] is not None:
            step = offset - state.get("clock_offset", offset)
            if abs(step) < _LEAST_STEP_SECONDS:
                return
            state["started_at"] = max(0.0, state["started_at"] + step)
        state |= {"boot_id": boot, "clock_offset": offset}

    def _now(self, state: State) -> float:
        return float(self._clock() + state["clock_offset"])

    def _wall_seconds(self, state: State) -> float:
        """Never less than was last recorded, so a clock that is set back returns no time."""
        since_start = 0.0 if state["started_at"] is None else self._now(state) - state["started_at"]
        return float(max(since_start, state["elapsed_seconds"]))

    def _refuse(self, command: Command, state: State, log: BinaryIO) -> Delivery | None:
        spent = (state["calls"], state["emitted_tokens"], self._wall_seconds(state))
        for (status, reason), amount in zip(REFUSALS.items(), spent, strict=True):
            if amount >= (limit := getattr(self._budget, status)):
                notice = f"refused, as {reason.format(limit)}. No further command will run."
                state["refusals"] = state.get("refusals", 0) + 1
                # The key is not `command`, since readers tell an admitted call by that one.
                refusal = undelivered(status, notice, observed_tokens=0, refused_command=command)
                return self._settle(refusal, state, log)
        return None

    def _admit(self, command: Command, run: Runner, state: State, log: BinaryIO) -> Delivery:
        budget = self._budget
        now = self._now(state)
        if state["started_at"] is None:
            state["started_at"] = now
        elif state["started_at"] > now:  # the trial's clock would stand still until then
            state["started_at"] = now - state["elapsed_seconds"]
        state["calls"] += 1
        state[_IN_FLIGHT] = command
        self._save(state)  # before it runs, so that a killed wrapper gets no free call
        tokens_left = budget.maximum_emitted_tokens - state["emitted_tokens"]
        allowance = min(budget.maximum_output_tokens_per_call, tokens_left)
        started = time.monotonic()
        try:
            finished = run(budget.task_timeout_seconds - self._wall_seconds(state))
            delivery = deliver(finished, allowance, self._tokenizer)
        except BaseException:
            self._write_off(state, log, time.monotonic() - started)
            raise
        return self._settle(delivery, state, log)

    def _write_off(self, state: State, log: BinaryIO, seconds: float | None = None) -> None:
        """Log a call that was charged but never settled. None of its output was delivered."""
        if _IN_FLIGHT in state:
            self._settle(undelivered(INTERRUPTED, None, None, elapsed_seconds=seconds), state, log)

    def _settle(self, delivery: Delivery, state: State, log: BinaryIO) -> Delivery:
        """Logs the call and charges for it. The result has the log's whole line."""
        wall_seconds = self._wall_seconds(state)
        record = {
            **delivery.logged,
            **({"command": state.pop(_IN_FLIGHT)} if _IN_FLIGHT in state else {}),
            "record_type": RECORD_TYPE,
            "sequence": state["calls"] + state.get("refusals", 0),
            "status": delivery.status,
            "notice": delivery.notice,
            "delivered_emitted_tokens": delivery.tokens,
            "wall_elapsed_seconds": wall_seconds,
        }
        _append(log, json.dumps(record, sort_keys=True).encode())
        state["emitted_tokens"] += delivery.tokens
        if delivery.status not in REFUSALS:
            state["elapsed_seconds"] = wall_seconds
        self._save(state)
        return delivery._replace(logged=record)

    def _save(self, state: State) -> None:
        content = json.dumps(state, sort_keys=True) + "\n"
        write_whole(self._state, content.encode(), durable=self._durable)


def _append(log: BinaryIO, line: bytes) -> None:
    size = os.fstat(log.fileno()).st_size
    torn = size and os.pread(log.fileno(), 1, size - 1) != b"\n"
    log.write((b"\n" if torn else b"") + line + b"\n")
    log.flush()


def read_state(path: Path) -> State:
    """A missing file or key is fresh, and other keys are kept. Anything damaged is an error.

    It is checked by hand, since pydantic is slow to import.
    """
    try:
        stored = parse_json(path, read_bytes(path))
    except UnfitFileError as error:
        if isinstance(error.__cause__, FileNotFoundError):
            return dict(_FRESH)
        raise _damaged(path, error.fault) from error
    if not isinstance(stored, dict):
        raise _damaged(path, "is not a JSON object")
    for key, value in stored.items():
        if key in _COUNTS and not _is_amount(value, int):
            raise _damaged(path, f"{key}: is {value!r:.40}, not a whole number of 0 or more")
        unstarted = key == "started_at" and value is None
        is_bad_time = key in _TIMES and not unstarted and not _is_amount(value, int, float)
        is_signed_number = type(value) in (int, float) and abs(value) < _LARGEST
        if is_bad_time or (key == "clock_offset" and not is_signed_number):
            raise _damaged(path, f"{key}: is {value!r:.40}, not a number of seconds")
    return _FRESH | stored


def _is_amount(value: Any, *types: type) -> bool:
    return type(value) in types and 0 <= value < _LARGEST


def _damaged(path: Path, fault: str) -> InputError:
    return InputError(
        f"{path}: {fault}. What the trial has spent is unknown, so nothing was run. "
        "Restore the file from the log, or start a new trial with another state file."
    )
