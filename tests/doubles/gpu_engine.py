"""The real engine, with a GPU host's answers to device requests, as in moby's daemon/devices*.go.

A request becomes a mount of a fake libcuda.so.1. A library that does not exist is a stale CDI
spec, and gives runc's error. Without a driver for a request it is passed
on, and the engine really refuses it.
"""

import platform
from dataclasses import dataclass, field
from pathlib import Path

import docker

from tests.doubles.nvml import UUIDS

STALE = (
    "OCI runtime create failed: runc create failed: unable to start container process: error "
    'during container init: error mounting "{}" to rootfs: no such file or directory'
)


@dataclass
class GpuEngine:
    cdi: Path | None = None  # the library that the CDI spec names
    hook: Path | None = None  # the one that NVIDIA's hook would find
    gpus_prefers_cdi: bool = True  # newer engines, which also name the hook as a driver
    ignores_requests: bool = False
    info: dict = field(default_factory=dict)  # over the real engine's
    created: list = field(default_factory=list)

    def install(self, monkeypatch):
        create, info = docker.APIClient.create_container_from_config, docker.APIClient.info

        def create_with_cards(api, config, *arguments, **options):
            self.created.append(config)
            self._answer(config.get("HostConfig") or {})
            return create(api, config, *arguments, **options)

        def info_with_cards(api):
            names = ("0", "1", "all", *UUIDS) if self.cdi else ()
            devices = [{"Source": "cdi", "ID": f"nvidia.com/gpu={name}"} for name in names]
            return info(api) | {"DiscoveredDevices": devices} | self.info

        monkeypatch.setattr(docker.APIClient, "create_container_from_config", create_with_cards)
        monkeypatch.setattr(docker.APIClient, "info", info_with_cards)
        return self

    def _answer(self, host_config):
        for request in host_config.pop("DeviceRequests", None) or ():
            if library := self._library_for(request):
                if not library.exists():
                    raise docker.errors.APIError("500", explanation=STALE.format(library))
                target = f"/usr/lib/{platform.machine()}-linux-gnu/libcuda.so.1"
                mount = {"Type": "bind", "Source": str(library), "Target": target, "ReadOnly": True}
                host_config.setdefault("Mounts", []).append(mount)
            elif not self.ignores_requests:
                host_config["DeviceRequests"] = [request | {"Driver": "absent"}]

    def _library_for(self, request):
        if request["Driver"] == "cdi":
            is_qualified = all(it.startswith("nvidia.com/gpu=") for it in request["DeviceIDs"])
            return self.cdi if is_qualified else None
        if request["Driver"] == "nvidia.runtime-hook":
            return self.hook if self.gpus_prefers_cdi else None
        if request["Driver"] or not any("gpu" in it for it in request["Capabilities"]):
            return None
        return (self.gpus_prefers_cdi and self.cdi) or self.hook
