import subprocess
import sys

import pynvml
import pytest

from tests.doubles.nvml import MIB, OLD_DRIVER, UUIDS, FakeCard, FakeNvml
from trufflebench.record.gpu import Card, GpuHost
from trufflebench.support.errors import InputError
from trufflebench.support.locations import bundled_file
from trufflebench.telemetry.cards import (
    ONNXRUNTIME_VERSION,
    NoGpuError,
    driver_problem,
    gpu_host,
    select_card,
)

INVENTORY = f"GPU 0 (NVIDIA Fake 4090, {UUIDS[0]}), GPU 1 (NVIDIA Fake 4090, {UUIDS[1]})"


@pytest.fixture
def two_cards(monkeypatch):
    return FakeNvml(cards=[FakeCard(uuid) for uuid in UUIDS]).install(monkeypatch)


@pytest.mark.parametrize("bytes_strings", [False, True])
@pytest.mark.parametrize("mode", ["plain", "wsl2"])
def test_the_host_is_described_and_nvml_closed_again(monkeypatch, mode, bytes_strings):
    nvml = FakeNvml(mode=mode, bytes_strings=bytes_strings).install(monkeypatch)
    card = Card(
        uuid=UUIDS[0],
        index=0,
        name="NVIDIA Fake 4090",
        memory_total_bytes=24_576 * MIB,
        power_limit_watts=450.0,
        compute_capability="8.9",
    )
    host = GpuHost(driver_version="580.65.06", cuda_driver_version="13.0", cards=[card])
    assert gpu_host() == host
    assert nvml.users == 0


def test_an_unsupported_field_is_null_with_a_reason(two_cards):
    two_cards.unsupported("nvmlDeviceGetMemoryInfo")
    card = gpu_host().cards[0]
    assert card.memory_total_bytes is None
    assert card.unknown == {"memory_total_bytes": "NVML: Not Supported"}


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, "libnvidia-ml.so.1, was not found"),
        (pynvml.NVML_ERROR_DRIVER_NOT_LOADED, "driver is not loaded"),
        (pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH, "differ in version"),
        (pynvml.NVML_ERROR_NO_PERMISSION, "may not open /dev/nvidia"),
        (pynvml.NVML_ERROR_UNKNOWN, r"does not answer \(NVML: Unknown Error\)"),
    ],
)
def test_each_way_to_have_no_gpu_has_its_own_message(monkeypatch, code, cause):
    FakeNvml(errors={"nvmlInit": code}).install(monkeypatch)
    with pytest.raises(NoGpuError, match=cause):
        gpu_host()


def test_a_missing_binding_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pynvml", None)
    with pytest.raises(NoGpuError, match="nvidia-ml-py is missing"):
        gpu_host()


def test_a_driver_without_cards_says_so(monkeypatch):
    FakeNvml(cards=[]).install(monkeypatch)
    with pytest.raises(NoGpuError, match=r"driver 580\.65\.06 finds no card"):
        gpu_host()


def test_a_lost_card_is_named_as_unreadable(monkeypatch):
    FakeNvml().install(monkeypatch).lose()
    with pytest.raises(NoGpuError, match=r"finds GPU 0 \(unreadable, NVML: GPU is lost\)"):
        gpu_host()


def test_pynvml_is_imported_only_when_needed():
    program = "import sys, trufflebench.telemetry.cards; sys.exit('pynvml' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("wanted", [1, "1", UUIDS[1], UUIDS[1].upper()])
def test_a_card_is_selected_by_index_or_uuid(two_cards, wanted):
    assert select_card(gpu_host(), wanted).uuid == UUIDS[1]


@pytest.mark.parametrize(
    ("wanted", "problem"),
    [
        (2, "there is no usable GPU 2"),
        (-1, "there is no usable GPU -1"),
        ("GPU-1111", "there is no usable GPU GPU-1111"),
        ("MIG-1234", "MIG-1234 is a MIG slice, and an arm needs a whole card"),
    ],
)
def test_any_other_name_is_refused_with_the_choices(two_cards, wanted, problem):
    with pytest.raises(InputError) as refusal:
        select_card(gpu_host(), wanted)
    assert str(refusal.value) == (
        f"{problem}. Give a card's index or its full GPU- UUID. This host has {INVENTORY}."
    )


@pytest.mark.parametrize(
    ("capability", "fit"),
    [
        *((it, True) for it in [(7, 5), (8, 0), (8, 6), (8, 7), (8, 9), (9, 0), (12, 0), (12, 1)]),
        *((it, False) for it in [(6, 1), (7, 0), (10, 0), (10, 3), (11, 0), (13, 0)]),
    ],
)
def test_the_default_card_is_the_first_that_the_runtime_has_code_for(two_cards, capability, fit):
    two_cards.cards[0].compute_capability = capability
    assert select_card(gpu_host(), None).index == (0 if fit else 1)
    assert select_card(gpu_host(), None, pinned_runtime=False).index == 0
    if not fit:
        with pytest.raises(NoGpuError, match="has compute capability {}.{},".format(*capability)):
            select_card(gpu_host(), 0)


def test_the_list_of_architectures_is_that_of_the_pinned_runtime():
    pins = bundled_file("requirements/image-cuda.txt").read_text()
    assert f"onnxruntime-gpu=={ONNXRUNTIME_VERSION} " in pins


def test_a_card_in_mig_mode_is_refused_whatever_the_runtime(two_cards):
    two_cards.cards[1].mig = True
    with pytest.raises(NoGpuError, match=r"GPU 1 .* is in MIG mode.*nvidia-smi -i 1 -mig 0"):
        select_card(gpu_host(), 1, pinned_runtime=False)


def test_an_old_driver_is_a_problem(monkeypatch):
    FakeNvml(**OLD_DRIVER).install(monkeypatch)
    assert gpu_host().cuda_driver_version == "12.4"
    assert driver_problem(gpu_host()) == (
        "CUDA 13 needs NVIDIA driver 580 or later, and this host has 550.54.15. Upgrade the driver."
    )


@pytest.mark.parametrize(
    ("version", "fit"), [("579.99", False), ("580.0", True), ("1000.1", True), ("", False)]
)
def test_drivers_are_compared_as_numbers(version, fit):
    host = GpuHost(driver_version=version, cuda_driver_version=None, cards=[])
    assert (driver_problem(host) is None) is fit
