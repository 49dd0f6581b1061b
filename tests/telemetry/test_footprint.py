"""Pages that processes share, and what happens between two walks of their page tables."""

import pytest

from trufflebench.telemetry import footprint
from trufflebench.telemetry.footprint import Footprint, Memory, Pages

MIB = 1 << 20


def process(anonymous, mapped=0, *, mark=0, fork=False):
    rss = anonymous + mapped
    return Memory(0, max(mark, rss) * MIB, rss * MIB, anonymous * MIB, fork)


def pages(of_others=0, **files):
    """Each file has its resident and its proportional size."""
    found = Pages(of_others * MIB)
    for name, (rss, pss) in files.items():
        found.resident[name.encode()], found.proportional[name.encode()] = rss * MIB, pss * MIB
    return found


FAMILY = {1: process(200), 2: process(200, fork=True)}
HALVES = {1: pages(100), 2: pages(100)}
READERS = {1: process(10, 100), 2: process(10, 100)}
ONE_FILE = {1: pages(a=(100, 50)), 2: pages(a=(100, 50))}


@pytest.mark.parametrize(
    ("before", "walked", "after", "held_and_peak"),
    [
        pytest.param(FAMILY, HALVES, FAMILY, (200, 200), id="a fork"),
        pytest.param(FAMILY, HALVES, FAMILY | {3: FAMILY[2]}, (200, 200), id="a new fork"),
        pytest.param(
            FAMILY, HALVES, FAMILY | {2: process(250, fork=True)}, (250, 250), id="growth"
        ),
        pytest.param(FAMILY, HALVES, FAMILY | {2: process(30)}, (230, 230), id="an exec"),
        pytest.param(FAMILY, HALVES, {2: FAMILY[2]}, (200, 200), id="the parent ends"),
        pytest.param(READERS, ONE_FILE, READERS, (120, 120), id="one file"),
        pytest.param(
            READERS,
            {1: pages(a=(100, 9)), 2: pages(a=(100, 9))},
            READERS,
            (120, 120),
            id="the host reads it too",
        ),
        pytest.param(
            READERS,
            {1: pages(a=(100, 100)), 2: pages(a=(100, 100))},
            READERS,
            (220, 220),
            id="two parts of it",
        ),
        pytest.param(
            READERS,
            {1: pages(a=(100, 9)), 2: pages(b=(100, 9))},
            READERS,
            (220, 220),
            id="two files",
        ),
        pytest.param(
            READERS | {2: process(10)},
            {1: pages(a=(100, 100)), 2: pages()},
            READERS,
            (120, 120),
            id="a late reader",
        ),
        pytest.param(READERS, ONE_FILE, {1: process(10), 2: process(10)}, (20, 20), id="unmapped"),
        pytest.param(
            READERS,
            ONE_FILE,
            READERS | {2: process(10, 100, mark=160)},
            (120, 170),
            id="a spike between samples",
        ),
    ],
)
def test_each_page_counts_once(monkeypatch, before, walked, after, held_and_peak):
    monkeypatch.setattr(footprint, "walk", walked.get)
    subject = Footprint()
    subject.refresh(before, at_any_cost=True)
    subject.measure(before)
    assert tuple(it / MIB for it in subject.measure(after)) == held_and_peak


@pytest.mark.parametrize(("memory", "is_known"), [(FAMILY, False), (READERS, True)])
def test_forks_whose_maps_are_closed_have_no_figure(monkeypatch, memory, is_known):
    def closed(pid):
        raise PermissionError

    monkeypatch.setattr(footprint, "walk", closed)
    subject = Footprint()
    subject.refresh(memory, at_any_cost=True)
    assert subject.is_known is is_known


def test_daemons_that_have_not_changed_are_not_walked_again(monkeypatch):
    monkeypatch.setattr(footprint, "walk", ONE_FILE.get)
    subject = Footprint()
    assert [subject.refresh(READERS, at_any_cost=True) for _ in range(2)] == [True, False]


def test_a_lone_forked_daemon_does_not_hide_a_short_call(monkeypatch):
    monkeypatch.setattr("trufflebench.telemetry.footprint.walk", lambda pid: Pages())
    daemon, call = Memory(0, 200, 200, 200, is_fork=True), Memory(0, 40, 40, 40)
    followed = Footprint()
    followed.refresh({1: daemon}, at_any_cost=True)
    assert followed.measure({1: daemon, 2: call})[0] == 240
