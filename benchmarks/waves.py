"""How far apart a wave's six idle clients start, in a container."""

from collections.abc import Iterator
from statistics import median

from benchmarks.harness import container

CLIENTS, WAVES = 6, 200


def measure() -> Iterator[str]:
    spreads, lengths = [], []
    with container() as sandbox:
        for _ in range(WAVES):
            wave = sandbox.run_together([["/bin/sleep", "0.05"]] * CLIENTS, 30)
            starts = [client.started_ns for client in wave]
            spreads.append((max(starts) - min(starts)) / 1e6)
            lengths.append(median(client.seconds for client in wave) * 1e3)
    late = sum(spread >= 10 for spread in spreads)
    yield f"median {median(spreads):.2f} ms, {median(spreads) / median(lengths):.1%} of a call"
    yield f"largest {max(spreads):.2f} ms; {late} of {WAVES} waves missed the target of under 10 ms"
