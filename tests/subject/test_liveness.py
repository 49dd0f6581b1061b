"""Whose failure a failed search is, with a subject that is a function."""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest

from tests.replies import error, execution
from trufflebench.passes.subject import SandboxedSubject
from trufflebench.record.events import Call, Stamp
from trufflebench.record.journal import Recorder
from trufflebench.record.run import SearchSettings
from trufflebench.subjects.client import Client, by_command_line
from trufflebench.subjects.options import Timeouts
from trufflebench.subjects.subject import Search
from trufflebench.subjects.trufflepig.parser import ReplyParser
from trufflebench.support.errors import ArmError, SpoiltPassError, VoidArmError
from trufflebench.workloads.latency.options import LatencyConfig
from trufflebench.workloads.latency.workload import time_first_sights, time_repeats

PAGE = {"hits": [], "coverage": [{"state": "searched"}]}
GAVE_UP = {"hits": [], "coverage": [{"member": "alpha", "state": "timed_out"}]}
BROKEN, STARTING = error("malformed database"), error("index_warming")
PAUSED = object()


class Bench(Recorder):
    """The journal, the sampler and the sandbox. `reply` gets each query, and all so far."""

    def __init__(self, reply):
        super().__init__("a")
        self.reply, self.asked, self.calls, self.processes = reply, [], [], None
        arm = SimpleNamespace(provider=None, search=SearchSettings())
        setup = SimpleNamespace(timeouts=Timeouts(), warmup_seconds=60, arm=arm)
        driver = SimpleNamespace(
            make_calls=by_command_line(Client(self, self), lambda *words: list(words[:2])),
            check_reply=lambda _: None,
            model_problem=lambda: None,
        )
        roots = {"alpha": None}
        self.subject = SandboxedSubject(
            setup, Client(self, self), driver, ReplyParser({}), roots, self
        )
        self.subject.warm_up()

    def event(self, event):
        if isinstance(event, Call):
            self.calls.append((self.stamp, event))

    @contextmanager
    def phase(self, phase):
        with self.at(phase=phase):
            yield

    def check_memory(self):
        """It has no memory to run out of."""

    def run(self, argv, _timeout):
        self.asked.append(argv[1])
        reply = self.reply(argv[1], self.asked)
        if reply is PAUSED:
            return execution(PAGE).model_copy(update={"paused_ns": 1})
        return execution(reply)

    def run_together(self, commands, timeout):
        return [self.run(argv, timeout) for argv in commands]

    def ask(self, *queries):
        with self.phase("measure"):
            for query in queries:
                with self.at(task=query, attempt=1):
                    self.subject.call("show" if query == "hit" else "search", query, "alpha", 9, 9)
        self.subject.check_answered()


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)


def is_throwaway(query):
    return query.startswith("return value")


def fails_from(first, failure, spared=lambda _: False):
    return lambda query, asked: failure if first in asked and not spared(query) else PAGE


def fails_for(searches, failure):
    return lambda _, asked: failure if "b" in asked[-searches:] else PAGE


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (fails_from("b", BROKEN), "stopped answering after a failed search in alpha"),
        (fails_from("c", BROKEN), "stopped answering after a failed search"),
        (fails_from("hit", BROKEN), "stopped answering after a failed show"),
        (fails_from("b", GAVE_UP), "state is timed_out"),
        (fails_from("b", BROKEN, spared=is_throwaway), "stopped answering"),
        (fails_from("b", BROKEN, spared="a".__eq__), "stopped answering"),  # from its cache
        (fails_from("a", BROKEN, spared=is_throwaway), "not one gave a page"),
        (fails_from("a", GAVE_UP, spared=is_throwaway), "not one gave a page"),
    ],
)
def test_a_subject_that_has_stopped_fails_its_arm_and_does_not_void_it(reply, said):
    with pytest.raises(ArmError, match=said) as raised:
        Bench(reply).ask("a", "b", "c", "hit")
    assert not isinstance(raised.value, VoidArmError)


@pytest.mark.parametrize(
    "reply",
    [fails_for(1, BROKEN), fails_for(1, GAVE_UP), fails_for(3, BROKEN), fails_for(9, STARTING)],
)
def test_a_subject_that_still_answers_goes_on_and_its_checks_belong_to_nothing(reply):
    bench = Bench(reply)
    bench.ask("a", "b", "c")
    assert [call.argument for stamp, call in bench.calls if stamp.phase == "measure"] == [*"abc"]
    checks = bench.calls[3:-1]
    assert [stamp for stamp, _ in checks] == [Stamp()] * len(checks)
    assert [it for it in bench.asked[3:-1] if not is_throwaway(it)] == ["a"]


SEARCHES = [Search(it, it, "alpha") for it in "ab"]


def repeat(bench):
    settings = LatencyConfig(serial=2, clients=2, waves=1)
    time_repeats(bench.subject, SEARCHES, iter(SEARCHES), settings, SimpleNamespace())


def test_a_paused_request_is_made_again_unless_it_was_a_first_sight():
    bench = Bench(lambda _, asked: PAUSED if len(asked) == 2 else PAGE)
    repeat(bench)
    assert bench.asked[1:] == [*"aabab"]
    bench = Bench(lambda query, _: PAUSED if query == "b" else PAGE)
    with pytest.raises(SpoiltPassError):
        time_first_sights(bench.subject, SEARCHES, SimpleNamespace())


def test_a_job_that_is_always_paused_fails_its_arm():
    with pytest.raises(ArmError, match="paused in each of 5 tries"):
        repeat(Bench(lambda query, _: PAUSED if query == "b" else PAGE))


def test_hits_from_other_corpora_do_not_hide_one_that_has_stopped():
    rows = [{"member": "alpha", "state": "timed_out"}, {"member": "beta", "state": "searched"}]
    partial = {"hits": [{"member": "beta", "path": "a"}], "coverage": rows}
    bench = Bench(lambda query, asked: partial if "second" in asked else PAGE)
    with pytest.raises(ArmError, match="stopped answering after a failed search in alpha"):
        bench.ask("first", "second")


@pytest.mark.parametrize("other", [{"lines": []}, BROKEN])
def test_a_failed_show_is_a_miss_only_if_another_hit_can_be_shown(other):
    page = PAGE | {"hits": [{"handle": "hit"}, {"handle": "other"}]}
    bench = Bench(lambda query, _: {"hit": BROKEN, "other": other}.get(query, page))
    stopped = pytest.raises(ArmError, match="stopped showing source in alpha")
    with stopped if other is BROKEN else nullcontext():
        bench.ask("first", "hit")
    assert {stamp.phase for stamp, call in bench.calls if call.argument == "other"} == {None}
