"""Whose memory it is. SUBJECT and OTHER are live processes, so that /proc is the real one."""

import os
from pathlib import Path

import pytest

from tests.doubles.nvml import BEYOND_ANY_PID, MIB, FakeNvml
from trufflebench.telemetry import gpu_attribution
from trufflebench.telemetry.card_meter import CardMeter
from trufflebench.telemetry.card_proofs import memory_proof
from trufflebench.telemetry.cards import gpu_host

SUBJECT, OTHER = os.getpid(), os.getppid()
UNSEEN = BEYOND_ANY_PID + 1
HIDDEN = "per-process memory is hidden, and "


@pytest.fixture
def watch(monkeypatch):
    """Start from `at_idle`, and return a function from holdings to the subject's figure, in MiB."""

    def start(at_idle=(), *, kind="holdings", **options):
        held = dict(at_idle)
        holdings = {kind: lambda uuid: {pid: size * MIB for pid, size in held.items()}}
        nvml = FakeNvml(**holdings, **options).install(monkeypatch)
        meter = CardMeter(gpu_host().cards[0])
        idle = meter.idle()

        def read(now, subject_pids=frozenset({SUBJECT})):
            held.clear()
            held.update(now)
            sample = meter.sample(subject_pids)
            read.proven = memory_proof(idle, sample)[0]
            if sample.subject_memory_bytes is None:
                return sample.unknown["subject_memory_bytes"]
            return sample.subject_memory_bytes / MIB, sample.subject_memory_source

        read.nvml = nvml
        return read

    return start


def test_the_subjects_processes_are_added_up_and_others_left_out(watch):
    assert watch()({SUBJECT: 900, UNSEEN: 100, OTHER: 5000}, {SUBJECT, UNSEEN}) == (1000, "process")


@pytest.mark.parametrize("kind", ["holdings", "graphics_holdings"])
@pytest.mark.parametrize("at_idle", [{}, {OTHER: 100}])
def test_a_visible_process_is_never_taken_for_the_subject(watch, at_idle, kind):
    read = watch(at_idle, kind=kind)
    assert read({OTHER: 5000}) == (0, "process")
    assert not read.proven


@pytest.mark.parametrize("mode", ["hidden_pids", "empty_list", "wsl2"])
def test_hidden_figures_give_the_rise_over_idle(watch, mode):
    read = watch({OTHER: 300}, mode=mode)
    assert read({OTHER: 300, SUBJECT: 900}) == (900, "device_over_idle")
    assert read.proven
    assert read({OTHER: 300}) == (0, "device_over_idle")
    assert not read.proven


def test_unknown_subject_pids_give_the_rise_over_idle(watch):
    assert watch({OTHER: 300})({OTHER: 700, SUBJECT: 900}, None) == (900, "device_over_idle")


def test_growth_of_a_process_from_before_the_sandbox_is_taken_off_the_rise(watch):
    assert watch({OTHER: 300}, mode="hidden_pids")({OTHER: 5000}) == (0, "device_over_idle")


def test_a_process_from_before_the_sandbox_is_not_the_subject_whatever_its_number(watch):
    assert watch({SUBJECT: 300})({SUBJECT: 300}) == (0, "process")


def test_an_unmeasured_newcomer_spoils_the_rise(watch):
    assert watch(mode="wsl2")({OTHER: 5000}) == HIDDEN + "another process came or went"


def test_a_fall_below_idle_spoils_the_rise(watch):
    assert watch({OTHER: 300}, mode="empty_list")({}) == HIDDEN + "device memory fell below idle"


def test_container_pids_are_mapped_to_the_subject(watch):
    read = watch(mode="container_pids", container_pids={SUBJECT: UNSEEN})
    assert read({SUBJECT: 900, OTHER: 5000}) == (900, "process")


def test_a_container_pid_that_is_also_a_host_program_is_not_guessed_at(watch):
    read = watch(mode="container_pids", container_pids={SUBJECT: OTHER})
    assert read({OTHER: 5000}) == (
        f"PID {OTHER} could be the subject's, in its container, or another program's on the host"
    )


def test_a_listed_subject_of_zero_bytes_is_hidden_rather_than_empty(watch):
    read = watch()
    read.nvml.cards[0].idle_bytes += 900 * MIB
    assert read({SUBJECT: 0}) == (900, "device_over_idle")


def test_an_empty_list_is_not_zero(watch):
    read = watch()
    read({SUBJECT: 900})
    assert read({}) == "NVML lists no process on the card"


def test_a_failed_listing_does_not_hand_a_known_process_to_the_subject(watch):
    read = watch({OTHER: 300})
    read.nvml.unsupported("nvmlDeviceGetComputeRunningProcesses")
    assert read({OTHER: 5000}) == "NVML failed to list the card's processes"


def test_a_process_stays_the_subjects_while_it_exits(watch):
    read = watch()
    read({SUBJECT: 900})
    assert read({SUBJECT: 900}, set()) == (900, "process")


@pytest.mark.parametrize(
    ("status", "inner"),
    [(b"Name:\t\xff\nNSpid:\t4100\t70\t7\n", [70, 7]), (b"NSpid:\t4100\n", []), (b"", [])],
)
def test_inner_pids_come_from_nspid(monkeypatch, status, inner):
    monkeypatch.setattr(Path, "read_bytes", lambda path: status)
    assert gpu_attribution.inner_pids(4100) == inner


@pytest.mark.parametrize("pid", [0, UNSEEN, 2**32 - 1])
def test_a_pid_that_is_not_here_has_no_name(pid):
    assert (gpu_attribution.visible_name(pid), gpu_attribution.inner_pids(pid)) == (None, [])
