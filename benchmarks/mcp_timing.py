"""An MCP call's recorded time, against the server's own clock and against a bare client."""

import json
import statistics
from collections.abc import Iterator

from benchmarks.harness import container
from trufflebench.sandbox.connection import Message, Place

ROUNDS, CALLS = 10, 30
SIZES = (2_000, 50_000)

# Its answer says how long it had the request. The text is made beforehand.
_SERVER = """
import json, sys, time
text = json.dumps("x" * int(sys.argv[1])).encode()
for line in sys.stdin.buffer:
    began = time.monotonic_ns()
    number = json.loads(line)["id"]
    time.sleep(0.02)
    body = b'{"id": %d, "text": %s, "ns": %d}\\n' % (number, text, time.monotonic_ns() - began)
    sys.stdout.buffer.write(body)
    sys.stdout.buffer.flush()
"""
# The least that any client does: one write, and one blocking read.
_BARE_CLIENT = """
import json, subprocess, sys, time
server = subprocess.Popen(sys.argv[2:], stdin=-1, stdout=-1)
for number in range(int(sys.argv[1]) + 1):
    began = time.monotonic_ns()
    server.stdin.write(b'{"id": %d}\\n' % number)
    server.stdin.flush()
    line = server.stdout.readline()
    took = time.monotonic_ns() - began
    if number:
        print(took - json.loads(line)["ns"])
"""


def measure() -> Iterator[str]:
    with container() as sandbox:
        place = Place("/", {**sandbox.environment, "TMPDIR": "/tmp"})
        for size in SIZES:
            name, server = str(size), [sandbox.python, "-IS", "-c", _SERVER, str(size)]
            if reason := sandbox.serve(name, server, place):
                raise RuntimeError(reason)
            sandbox.exchange([Message(name, {"id": 0})], 60)
            ours, bare = [], []
            for _ in range(ROUNDS):
                for number in range(1, CALLS + 1):
                    [ran] = sandbox.exchange([Message(name, {"id": number})], 60)
                    ours.append(ran.elapsed_ns - json.loads(ran.stdout)["ns"])
                client = [sandbox.python, "-IS", "-c", _BARE_CLIENT, str(CALLS), *server]
                bare += map(int, sandbox.run(client, 60).stdout.split())
            over, least = (statistics.median(it) / 1e6 for it in (ours, bare))
            yield (
                f"a result of {size:,} bytes: {over:.3f} ms over the server's own time, and "
                f"{over - least:+.3f} ms over a bare client's (medians of {len(ours)} calls of "
                "20 ms; target: under 0.3 ms)"
            )
