"""The ways to ask the engine for a card, and whether CUDA then works in the sandbox."""

from collections.abc import Mapping, Sequence
from typing import Any

from docker.types import DeviceRequest

from trufflebench.record.events import GpuRoute
from trufflebench.sandbox.interface import Sandbox

_CDI_KIND = "nvidia.com/gpu"
_CAPABILITIES = [["gpu", "compute", "utility"]]

RENEW_CDI = (
    "If the driver has changed since the CDI spec was written, write it again: "
    "`sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`."
)
_LOAD_UVM = (
    "The module nvidia_uvm may be missing, or stuck after a suspend. "
    "Run `sudo modprobe -r nvidia_uvm; sudo modprobe nvidia_uvm`."
)
_STRAY_LIBRARY = (
    "The libcuda.so.1 that was loaded is not the running driver's. "
    "Reboot if the driver was upgraded."
)
# The likely cause and its fix, by the CUresult's name in cuda.h.
_ADVICE = {
    "CUDA_ERROR_OUT_OF_MEMORY": "Raise container.memory, or stop what fills the card.",
    "CUDA_ERROR_NOT_INITIALIZED": _LOAD_UVM,
    "CUDA_ERROR_STUB_LIBRARY": "That libcuda.so.1 is a toolkit's stub. Take it off the path.",
    "CUDA_ERROR_NO_DEVICE": (
        "The sandbox may not open /dev/nvidia*. Check those files' modes, and `no-cgroups` in "
        "/etc/nvidia-container-runtime/config.toml, which must be true only for a rootless engine."
    ),
    "CUDA_ERROR_OPERATING_SYSTEM": (
        "A system call was refused. Look for AppArmor or SELinux denials in `dmesg`."
    ),
    "CUDA_ERROR_SYSTEM_NOT_READY": (
        "Cards on an NVSwitch need the fabric manager: `sudo systemctl start nvidia-fabricmanager`."
    ),
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": _STRAY_LIBRARY,
    "CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE": _STRAY_LIBRARY,
    "CUDA_ERROR_UNKNOWN": _LOAD_UVM,
}


def gpu_routes(engine: Mapping[str, Any], uuids: Sequence[str]) -> list[GpuRoute]:
    """Best first: unlike the hook, CDI survives a reload of systemd."""
    listed = {device["ID"] for device in engine.get("DiscoveredDevices") or ()}
    if listed >= set(_cdi_names(uuids)):
        return ["cdi", "gpus", "hook"]
    return ["gpus"]


def device_request(route: GpuRoute, uuids: Sequence[str]) -> DeviceRequest:
    if route == "cdi":
        return DeviceRequest(driver="cdi", device_ids=_cdi_names(uuids))
    # Newer engines answer `--gpus` with CDI too, and keep the hook under a name of its own.
    driver = "nvidia.runtime-hook" if route == "hook" else ""
    return DeviceRequest(driver=driver, device_ids=list(uuids), capabilities=_CAPABILITIES)


def cuda_problem(sandbox: Sandbox, uuids: Sequence[str]) -> str | None:
    """Why CUDA cannot use those cards there, if it cannot."""
    seen = sandbox.inspect("cuda_devices")
    if error := seen.get("unloadable"):
        if not sandbox.record.isolation_enforced:
            return None  # a runtime on the host may find the library by a path of its own
        return (
            f"the engine accepted the request for a GPU, but gave the container no usable driver "
            f"library ({error}). Check the NVIDIA Container Toolkit."
        )
    if failure := seen.get("failure"):
        advice = _ADVICE.get(failure["name"], "Check `nvidia-smi`, and `dmesg` for Xid errors.")
        return "{call} failed with {name} ({code}): {meaning}. ".format(**failure) + advice
    if missing := [uuid for uuid in uuids if uuid not in seen["uuids"]]:
        return (
            f"CUDA shows {', '.join(seen['uuids']) or 'no card'} in the sandbox, and not "
            f"{', '.join(missing)}. Check the NVIDIA Container Toolkit."
        )
    return None


def _cdi_names(uuids: Sequence[str]) -> list[str]:
    return [f"{_CDI_KIND}={uuid}" for uuid in uuids]
