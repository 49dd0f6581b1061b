"""Which GPUs this host has, and whether a CUDA arm can run on them."""

from trufflebench.errors import InputError
from trufflebench.formats.gpu import Card, GpuHost
from trufflebench.telemetry import nvml
from trufflebench.telemetry.card_locks import claim_cards

__all__ = ["NoGpuError", "claim_cards", "driver_problem", "gpu_host", "select_card"]

OLDEST_CUDA_13_DRIVER = 580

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


def select_card(host: GpuHost, index_or_uuid: int | str) -> Card:
    wanted = str(index_or_uuid)
    for card in host.cards:
        if wanted.lower() in (str(card.index), card.uuid.lower()):
            return card
    if wanted.upper().startswith("MIG-"):
        problem = f"{wanted} is a MIG slice, and trufflepig accepts only a whole card"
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
