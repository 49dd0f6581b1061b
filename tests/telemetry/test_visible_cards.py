"""CUDA_VISIBLE_DEVICES, as the CUDA programming guide describes it."""

import pytest

from tests.doubles.nvml import FakeCard, FakeNvml
from trufflebench.support.errors import InputError
from trufflebench.telemetry.cards import NoGpuError, gpu_host, select_card, visible_cards

UUIDS = [f"GPU-{start}-2222-3333-4444-555555555555" for start in ("aa111111", "ab111111", "c" * 8)]


@pytest.fixture
def nvml(monkeypatch):
    return FakeNvml([FakeCard(uuid) for uuid in UUIDS]).install(monkeypatch)


@pytest.mark.parametrize(
    ("setting", "indexes"),
    [
        ("2,1", [2, 1]),
        ("1, 2,", [1, 2]),
        ("0,2,-1,1", [0, 2]),
        ("1,7,0", [1]),
        (f"{UUIDS[2]},{UUIDS[0]}", [2, 0]),
        ("GPU-ab,GPU-C", [1, 2]),
        ("GPU-c,GPU-a,GPU-ab", [2]),  # the second fits two cards
    ],
)
def test_the_default_is_the_first_allowed_card(nvml, monkeypatch, setting, indexes):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", setting)
    assert [card.index for card in visible_cards(gpu_host())] == indexes
    assert select_card(gpu_host(), None).index == indexes[0]


@pytest.mark.parametrize(
    "setting", ["", "-1", "3", "NoDevFiles", "²", f"MIG-{UUIDS[0]}/1/0", f"MIG-{UUIDS[0][4:]}"]
)
@pytest.mark.parametrize("wanted", [None, 0])
def test_a_setting_that_allows_no_card(nvml, monkeypatch, setting, wanted):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", setting)
    with pytest.raises(NoGpuError, match=f"CUDA_VISIBLE_DEVICES='{setting}' allows no whole card"):
        select_card(gpu_host(), wanted)


@pytest.mark.parametrize("wanted", [0, UUIDS[0]])
def test_a_card_outside_the_list_is_refused(nvml, monkeypatch, wanted):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,1")
    assert select_card(gpu_host(), 1).uuid == UUIDS[1]
    with pytest.raises(InputError, match=r"GPU 0 is outside .*, which allows GPU 2, GPU 1\."):
        select_card(gpu_host(), wanted)


def test_cards_that_a_cgroup_closes_are_not_counted(nvml, monkeypatch):
    nvml.cards[0].is_closed = nvml.cards[1].is_closed = True
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    assert select_card(gpu_host(), None).uuid == UUIDS[2]


def test_among_unlike_cards_a_number_needs_the_order_of_the_bus(nvml, monkeypatch):
    nvml.cards[2].name = "NVIDIA Fake 5090"
    for certain in (UUIDS[0], "0,1,2"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", certain)
        assert select_card(gpu_host(), None).index == 0
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    with pytest.raises(InputError, match="Set CUDA_DEVICE_ORDER=PCI_BUS_ID"):
        select_card(gpu_host(), None)
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    assert select_card(gpu_host(), None).index == 1
