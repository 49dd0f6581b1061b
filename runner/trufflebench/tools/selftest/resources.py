"""How true the figures of memory and CPU time are."""

import time
from collections.abc import Callable, Sequence

from trufflebench.record.gpu import Card
from trufflebench.record.summary import Resources
from trufflebench.support.errors import ArmError, InputError
from trufflebench.telemetry.card_locks import claim_cards
from trufflebench.telemetry.card_meter import CardMeter
from trufflebench.telemetry.cards import gpu_host, select_card
from trufflebench.telemetry.sampler import INTERVAL_SECONDS, INVISIBLE
from trufflebench.tools.selftest import checks
from trufflebench.tools.selftest.checks import Criterion, Pair
from trufflebench.tools.selftest.record import CheckResult
from trufflebench.tools.selftest.sandboxes import SandboxFactory, SubjectSandbox

STEADY_BYTES = 400 << 20
SPIKE_BYTES = 128 << 20
CARD_BYTES = 1 << 30
_SMALL_CARD_BYTES = 2 << 20  # the driver's own granularity
_STEADY_SECONDS = 2.5 * INTERVAL_SECONDS

_Outcome = tuple[float, Resources]  # the subject's truth, and the grader's figures


def steady_daemon(subjects: SubjectSandbox, size: int = STEADY_BYTES) -> CheckResult:
    truth = subjects.detach("hold", size).truth()
    with subjects.measuring() as measurement:
        time.sleep(_STEADY_SECONDS)
    subjects.sandbox.end_all()
    return _judge(checks.STEADY_DAEMON, "peak_rss_bytes", [(truth, measurement.grade())])


def daemon_spike(subjects: SubjectSandbox, size: int = SPIKE_BYTES, times: int = 5) -> CheckResult:
    def spike(delay: float) -> _Outcome:
        with subjects.measuring() as measurement:
            time.sleep(delay)
            truth = subjects.detach("spike", size).truth()
        subjects.sandbox.end_all()
        return truth, measurement.grade()

    return _judge(checks.DAEMON_SPIKE, "peak_rss_bytes", _staggered(spike, times))


def call_spike(subjects: SubjectSandbox, size: int = SPIKE_BYTES, times: int = 5) -> CheckResult:
    def spike(delay: float) -> _Outcome:
        with subjects.measuring() as measurement:
            time.sleep(delay)
            call, truth = subjects.call("spike", size)
        return truth, measurement.grade(call)

    return _judge(checks.CALL_SPIKE, "peak_rss_bytes", _staggered(spike, times))


def cpu_seconds(subjects: SubjectSandbox, seconds_each: float = 1.5) -> CheckResult:
    """A call that has ended, and a daemon that has not."""
    with subjects.measuring() as measurement:
        daemon = subjects.detach("burn", seconds_each)
        truth = subjects.call("burn", seconds_each)[1] + daemon.truth()
    subjects.sandbox.end_all()
    return _judge(checks.CPU_SECONDS, "cpu_seconds", [(truth, measurement.grade())])


def gpu_memory(factory: SandboxFactory) -> CheckResult:
    """The difference of two daemons, since nobody knows the size of a CUDA context."""
    try:
        card = first_whole_card()
        factory.check_gpu(card)
        with claim_cards([card]):
            (least, small), (most, large) = (
                _on_card(factory, card, _SMALL_CARD_BYTES + extra) for extra in (0, CARD_BYTES)
            )
    except (InputError, ArmError) as error:
        return checks.GPU_MEMORY.not_measured(str(error))
    if small.peak_gpu_memory_bytes is None or large.peak_gpu_memory_bytes is None:
        unknown = small.unknown | large.unknown
        return checks.GPU_MEMORY.not_measured(unknown["peak_gpu_memory_bytes"])
    reading = large.peak_gpu_memory_bytes - small.peak_gpu_memory_bytes
    return checks.GPU_MEMORY.by_worst([Pair(most - least, reading)])


def first_whole_card() -> Card:
    return select_card(gpu_host(), None, pinned_runtime=False)  # no ONNX Runtime is loaded


def _on_card(factory: SandboxFactory, card: Card, size: int) -> _Outcome:
    meter = CardMeter(card)
    idle = meter.idle()
    with factory.start(card=card) as subjects:
        truth = subjects.detach("hold_on_card", size).truth()
        with subjects.measuring([meter]) as measurement:
            measurement.sampler.journal.sample(idle)
            time.sleep(_STEADY_SECONDS)
        return truth, measurement.grade()


def _staggered(spike: Callable[[float], _Outcome], times: int) -> list[_Outcome]:
    """Spreads the spikes over the sampling interval, so that luck cannot catch them all."""
    return [spike(INTERVAL_SECONDS * number / times) for number in range(times)]


def _judge(check: Criterion, figure: str, outcomes: Sequence[_Outcome]) -> CheckResult:
    for _, resources in outcomes:
        if why := resources.unknown.get(figure):
            return check.not_measured(why) if why == INVISIBLE else check.unread(why)
    return check.by_worst([Pair(truth, getattr(it, figure)) for truth, it in outcomes])
