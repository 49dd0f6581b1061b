"""Which GPUs this host has, and whether a CUDA arm can run on them."""

import os
import platform
import re

from trufflebench.record.gpu import Card, GpuHost
from trufflebench.support.errors import InputError
from trufflebench.telemetry import nvml
from trufflebench.telemetry.nvml import NO_PERMISSION

OLDEST_CUDA_13_DRIVER = 580
# What the x86-64 wheel of this release holds code for. It has no PTX to compile for other cards.
ONNXRUNTIME_VERSION = "1.29.0"
_ARCHITECTURES = ((7, 5), (8, 0), (8, 6), (8, 9), (9, 0), (12, 0))

_CAUSES = {
    "ModuleNotFoundError": "the Python package nvidia-ml-py is missing. Install it.",
    "NVMLError_LibraryNotFound": (
        "the NVIDIA driver's library, libnvidia-ml.so.1, was not found. Install the driver, or, "
        "in a container, pass a GPU in with the NVIDIA Container Toolkit."
    ),
    "NVMLError_DriverNotLoaded": (
        "the NVIDIA driver is not loaded. Load it with `sudo modprobe nvidia`, or reboot."
    ),
    "NVMLError_LibRmVersionMismatch": (
        "the NVIDIA library and kernel module differ in version, as after an upgrade. Reboot."
    ),
    "NVMLError_NoPermission": (
        "this user may not open /dev/nvidia*. Join the group that owns those files."
    ),
}

VISIBLE_VARIABLE = "CUDA_VISIBLE_DEVICES"


class NoGpuError(InputError):
    """This host has no GPU that can be used."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"No usable GPU: {cause}")


def gpu_host() -> GpuHost:
    try:
        host = nvml.read_host()
    except nvml.NvmlError as error:
        otherwise = f"the driver does not answer ({error}). Check that `nvidia-smi` works."
        raise NoGpuError(_CAUSES.get(error.kind, otherwise)) from error
    if not host.cards:
        raise NoGpuError(
            f"driver {host.driver_version} finds {_inventory(host) or 'no card'}. "
            "Check that `nvidia-smi -L` lists one."
        )
    return host


def select_card(host: GpuHost, wanted: int | str | None, *, pinned_runtime: bool = True) -> Card:
    """The card with that index or UUID, or else the first that is allowed and can run an arm."""
    allowed = visible_cards(host)
    if not allowed:
        raise NoGpuError(
            f"{describe_setting()} allows no whole card. Unset it, or list one of "
            f"{_inventory(host)}."
        )
    candidates = allowed if wanted is None else [_find_card(host, str(wanted))]
    if candidates[0] not in allowed:
        indexes = ", ".join(f"GPU {card.index}" for card in allowed)
        raise InputError(
            f"GPU {candidates[0].index} is outside {describe_setting()}, which allows {indexes}. "
            "Name an allowed card as nvidia-smi numbers it, or name none."
        )
    problems = []
    for card in candidates:
        if (problem := _card_problem(card, pinned_runtime=pinned_runtime)) is None:
            return card
        problems.append(problem)
    raise NoGpuError(" ".join(problems))


def _card_problem(card: Card, *, pinned_runtime: bool) -> str | None:
    """Why no CUDA arm can run on it. Another ONNX Runtime than ours may have other code."""
    name = f"GPU {card.index} ({card.name or 'unnamed'})"
    if card.mig:
        return (
            f"{name} is in MIG mode, and an arm needs a whole card. "
            f"Choose another, or run `sudo nvidia-smi -i {card.index} -mig 0`."
        )
    if pinned_runtime and card.compute_capability and not _has_code_for(card.compute_capability):
        offered = ", ".join(f"{major}.{minor}" for major, minor in _ARCHITECTURES)
        return (
            f"{name} has compute capability {card.compute_capability}, and ONNX Runtime "
            f"{ONNXRUNTIME_VERSION} has code only for {offered}. Choose another card, or pass "
            "--sandbox local with your own build as `runtime_library` in the arm's inference file."
        )
    return None


def _has_code_for(capability: str) -> bool:
    """Code runs on its own major version, from its own minor version up."""
    if platform.machine() != "x86_64":
        return True  # not known, so it is left to the arm's proof
    major, minor = map(int, capability.split("."))
    return any(major == built[0] and minor >= built[1] for built in _ARCHITECTURES)


def _find_card(host: GpuHost, wanted: str) -> Card:
    for card in host.cards:
        if wanted.lower() in (str(card.index), card.uuid.lower()):
            return card
    if wanted.upper().startswith("MIG-"):
        problem = f"{wanted} is a MIG slice, and an arm needs a whole card"
    else:
        problem = f"there is no usable GPU {wanted}"
    raise InputError(
        f"{problem}. Give a card's index or its full GPU- UUID. This host has {_inventory(host)}."
    )


def driver_problem(host: GpuHost) -> str | None:
    """Why this driver cannot run the CUDA image, if it cannot."""
    needed = f"CUDA 13 needs NVIDIA driver {OLDEST_CUDA_13_DRIVER} or later"
    branch = host.driver_version.partition(".")[0]
    if not branch.isdecimal():
        return f"{needed}, and this host's calls itself {host.driver_version!r}. Reinstall it."
    if int(branch) < OLDEST_CUDA_13_DRIVER:
        return f"{needed}, and this host has {host.driver_version}. Upgrade the driver."
    return None


def _inventory(host: GpuHost) -> str:
    entries = {card.index: f"{card.name or 'unnamed'}, {card.uuid}" for card in host.cards}
    entries |= {index: f"unreadable, {why}" for index, why in host.unreadable_cards.items()}
    return ", ".join(f"GPU {index} ({entry})" for index, entry in sorted(entries.items()))


def visible_cards(host: GpuHost) -> list[Card]:
    """The cards that CUDA_VISIBLE_DEVICES allows, which NVML and the Docker engine both ignore.

    They are in the variable's order. As in CUDA, the list ends at an entry that names no card.
    """
    if VISIBLE_VARIABLE not in os.environ:
        return host.cards
    visible: dict[str, Card] = {}
    by_number = False
    for entry in map(str.strip, os.environ[VISIBLE_VARIABLE].split(",")):
        card = _card_named(host, entry)
        if card is None:
            break
        visible[card.uuid] = card
        by_number = by_number or entry.isdecimal()
    if by_number and len(visible) < len(host.cards) and _numbers_may_differ(host):
        raise InputError(
            f"{describe_setting()} is ambiguous, since this host's cards differ and CUDA numbers "
            "the fastest first. Set CUDA_DEVICE_ORDER=PCI_BUS_ID to mean nvidia-smi's numbers, "
            "or list UUIDs."
        )
    return list(visible.values())


def describe_setting() -> str:
    return f"{VISIBLE_VARIABLE}={os.environ.get(VISIBLE_VARIABLE)!r}"


def _card_named(host: GpuHost, entry: str) -> Card | None:
    if re.fullmatch("[0-9]{1,9}", entry):
        # CUDA does not count the cards that a scheduler's cgroup closes to us, and NVML does.
        closed = [index for index, why in host.unreadable_cards.items() if why == NO_PERMISSION]
        numbered = {it.index - sum(index < it.index for index in closed): it for it in host.cards}
        return numbered.get(int(entry))
    matches = [card for card in host.cards if card.uuid.lower().startswith(entry.lower())]
    return matches[0] if entry.startswith("GPU-") and len(matches) == 1 else None


def _numbers_may_differ(host: GpuHost) -> bool:
    """Among cards of one model, CUDA's default order is that of the bus, like NVML's."""
    by_bus = os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    return not by_bus and len({card.name for card in host.cards}) > 1
