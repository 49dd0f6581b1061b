"""What to do about a container that does not start."""

import re
from collections.abc import Mapping
from typing import Any

_SNAP_FIX = (
    "starts no container that has no-new-privileges, as all of trufflebench's do. "
    "Remove it (`sudo snap remove docker`), and install Docker Engine from apt."
)
# By what the engine, runc or NVIDIA's hook says.
_ADVICE = {
    r"exec .*operation not permitted": f"Docker that was installed as a snap {_SNAP_FIX}",
    r"select device driver|failed to discover GPU vendor": (
        "Install the NVIDIA Container Toolkit, and restart Docker."
    ),
    r"driver/library version mismatch": "The NVIDIA driver was upgraded. Reboot.",
    r"nvidia-container-cli.*(bpf_prog_query|devices\.allow)": (
        "A rootless engine needs "
        "`sudo nvidia-ctk config --set nvidia-container-cli.no-cgroups --in-place`."
    ),
    r"bind source path does not exist": (
        "The engine must find that folder at the same path as trufflebench does. "
        "If it lies in the cache, set TRUFFLEBENCH_CACHE to a folder that both see."
    ),
    r"no space left on device": "Free some of the engine's disk; `trufflebench clean` may help.",
}


def start_advice(engine: Mapping[str, Any], said: str) -> str:
    """Empty if the cause is not known. `engine` is the reply to `docker info`."""
    if engine.get("DockerRootDir", "").startswith("/var/snap/"):
        return f"This Docker was installed as a snap, which {_SNAP_FIX}"
    return next((fix for sign, fix in _ADVICE.items() if re.search(sign, said, re.I)), "")
