"""Keeping the time for which a job was suspended out of the figures of its phases."""

from collections import defaultdict

from trufflebench.record.events import Call, Phase
from trufflebench.record.summary import PhaseResources, Resources
from trufflebench.telemetry.energy import ENERGY_FIGURES

_WHY = "the job was paused, and the card ran on meanwhile"
_OF_CARD = (
    *("energy_joules", "energy_seconds", "idle_energy_joules"),
    *("mean_power_watts", "mean_utilization_percent"),
)


class Pauses:
    def __init__(self) -> None:
        self._lengths_ns: dict[Phase, list[int]] = defaultdict(list)
        self._last: Call | None = None

    def add(self, phase: Phase, call: Call) -> None:
        """Calls that ran together report the same pause, which counts once."""
        if not call.paused_ns:
            return
        lengths, last = self._lengths_ns[phase], self._last
        if lengths and last and 0 <= call.started_ns - last.started_ns < last.elapsed_ns:
            lengths[-1] = max(lengths[-1], call.paused_ns)
            self._last = max(last, call, key=lambda it: it.started_ns + it.elapsed_ns)
        else:
            lengths.append(call.paused_ns)
            self._last = call

    def taken_from(self, resources: Resources) -> Resources:
        phases = {
            name: _without(it, sum(self._lengths_ns[name]) / 1e9)
            if name in self._lengths_ns
            else it
            for name, it in resources.phases.items()
        }
        spoilt = ENERGY_FIGURES if "measure" in self._lengths_ns else ()
        return resources.without(spoilt, _WHY).model_copy(update={"phases": phases})


def _without(phase: PhaseResources, paused_seconds: float) -> PhaseResources:
    gpus = {
        uuid: card.model_copy(
            update={
                **dict.fromkeys(_OF_CARD),
                "unknown": dict.fromkeys(_OF_CARD, _WHY) | card.unknown,
            }
        )
        for uuid, card in phase.gpus.items()
    }
    return phase.model_copy(update={"seconds": phase.seconds - paused_seconds, "gpus": gpus})
