"""The time that a trial is charged for: monotonic, less all that the host took from it."""

import threading
import time
import weakref

_PULSE_SECONDS = 0.25
_LONGEST_STEP_SECONDS = 2.0  # a longer gap between two pulses means that the job was paused


class Clock:
    def __init__(self) -> None:
        self._seconds, self._read_at, self._lock = 0.0, time.monotonic(), threading.Lock()
        threading.Thread(target=_pulse, args=[weakref.ref(self)], daemon=True).start()

    def now(self) -> float:
        with self._lock:
            before, self._read_at = self._read_at, time.monotonic()
            if (step := self._read_at - before) < _LONGEST_STEP_SECONDS:
                self._seconds += step
            return self._seconds

    def set_back(self, reading: float) -> None:
        """Gives back the time that has passed since that reading."""
        self.now()
        with self._lock:
            self._seconds = min(self._seconds, reading)


def _pulse(reference: weakref.ref[Clock]) -> None:
    while clock := reference():
        clock.now()
        del clock  # so that the thread ends with its clock
        time.sleep(_PULSE_SECONDS)
