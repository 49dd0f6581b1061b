"""Subjects that know their own truth, from sources that the probe and the sampler do not read.

It runs inside a sandbox, with the standard library alone: `subjects.py SUBJECT [ARGUMENT]...`.
Each subject prints its truth as lines of JSON.
"""

import ctypes
import json
import mmap
import os
import signal
import sys
import time
from collections.abc import Callable

SPIKE_SECONDS = 0.05
STEP_ADDITIONS = 20_000  # about half a millisecond


def stopwatch(runs: str, *argv: str) -> None:
    """The least that can time a command: spawn and wait, between two readings of the clock."""
    environment, seconds = dict(os.environ), []
    for _ in range(int(runs)):
        started = time.perf_counter()
        _, status = os.waitpid(os.posix_spawn(argv[0], argv, environment), 0)
        seconds.append(time.perf_counter() - started)
        if status:
            sys.exit(f"{argv[0]} failed")
    say(seconds)


def hold(size: str) -> None:
    with touched(int(size)):
        say(resident_bytes())
        signal.pause()


def share(size: str, workers: str) -> None:
    """Forked workers that inherit `size` bytes. Each then writes to a sixteenth of them."""
    with touched(int(size)) as held:
        ready, tell = os.pipe()
        family = [os.getpid()]
        for _ in range(int(workers)):
            if not (pid := os.fork()):
                for offset in range(0, len(held) // 16, mmap.PAGESIZE):
                    held[offset] = 1
                os.write(tell, b".")
                signal.pause()
            family.append(pid)
            os.read(ready, 1)
        # Pages that only a worker maps are its copies. All else it shares with its parent.
        say(resident_bytes() + sum(map(exclusive_bytes, family[1:])))
        signal.pause()


def spike(size: str) -> None:
    with touched(int(size)):
        # Not walked at the peak, which would lengthen it.
        time.sleep(SPIKE_SECONDS)
    say(resident_bytes() + int(size))


def burn(seconds: str) -> None:
    while time.process_time() < float(seconds):
        sum(range(STEP_ADDITIONS))
    say(time.process_time())


def work(steps: str) -> None:
    for _ in range(int(steps)):
        sum(range(STEP_ADDITIONS))
    say(int(steps))


def spin() -> None:
    """Works until SIGTERM, then says when it began, and when each step ended."""
    ends = [time.monotonic()]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        say("spinning")
        while True:
            sum(range(STEP_ADDITIONS))
            ends.append(time.monotonic())
    except KeyboardInterrupt:
        say([*ends, time.monotonic()])


def hold_on_card(size: str) -> None:
    cuda = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *arguments: object) -> None:
        if status := getattr(cuda, name)(*arguments):
            sys.exit(f"{name} failed with CUresult {status}")

    device, context, address = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_uint64()
    length = ctypes.c_size_t(int(size))
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.byref(device), 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    call("cuCtxSetCurrent", context)
    call("cuMemAlloc_v2", ctypes.byref(address), length)
    call("cuMemsetD8_v2", address, ctypes.c_ubyte(1), length)  # WSL2 commits only what is touched
    call("cuCtxSynchronize")
    say(length.value)
    signal.pause()


def touched(size: int) -> mmap.mmap:
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE)


def resident_bytes() -> int:
    """From a walk of the page tables. VmRSS, VmHWM and ru_maxrss all come from counters."""
    with open("/proc/self/smaps_rollup") as totals:
        return next(int(line.split()[1]) * 1024 for line in totals if line.startswith("Rss:"))


def exclusive_bytes(pid: int) -> int:
    """The pages that no other process maps, by bit 56 of pagemap, which the sampler never reads."""
    pages = 0
    with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/pagemap", "rb", 0) as pagemap:
        for line in maps:
            addresses, rights = line.split()[:2]
            first, end = (int(it, 16) // mmap.PAGESIZE for it in addresses.split("-"))
            for page in range(first, end, 4096) if "w" in rights else ():
                entries = os.pread(pagemap.fileno(), 8 * min(4096, end - page), 8 * page)
                pages += sum(entry >> 56 & 1 for entry in memoryview(entries).cast("Q"))
    return pages * mmap.PAGESIZE


def say(truth: object) -> None:
    print(json.dumps(truth), flush=True)


def main(name: str, *arguments: str) -> None:
    if name == "stay":  # the subject that follows then lives on, as a daemon does
        main(*arguments)
        signal.pause()
    subjects: list[Callable[..., None]] = [
        stopwatch,
        hold,
        share,
        spike,
        burn,
        work,
        spin,
        hold_on_card,
    ]
    {subject.__name__: subject for subject in subjects}[name](*arguments)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(str(error))
    os._exit(0)  # the interpreter's own ending would come after the truth was told
