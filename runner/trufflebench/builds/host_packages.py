"""A tool's packages for the local sandbox. Nothing is installed outside the cache."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from trufflebench.builds.package_versions import (
    LIST_DEBIAN_PACKAGES,
    LIST_WHEELS,
    debian_name,
    debian_versions,
    lacking_debian_packages,
    wheel_versions,
)
from trufflebench.builds.work_log import WorkLog
from trufflebench.sources.downloads import pip_settings
from trufflebench.sources.no_proxy import no_proxy_variables
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.locations import cache_directory, taking_turns
from trufflebench.support.previews import stop_any_preview
from trufflebench.support.staging import write_whole

_VERSIONS_FILE = "versions.json"  # written last, so an environment without it is unfinished
# Each would make pip see packages that the tool will not, or install them somewhere else.
_MISLEADING_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT")


def present_debian_packages(packages: Sequence[str]) -> dict[str, str]:
    """Their versions on this host."""
    if not packages:
        return {}
    if shutil.which(LIST_DEBIAN_PACKAGES[0]) is None:
        raise InputError(
            f"this host has no dpkg, so it cannot have the Debian packages {', '.join(packages)}. "
            "Use the docker sandbox, or install the tool yourself and remove `install.apt`."
        )
    listing = subprocess.run(LIST_DEBIAN_PACKAGES, capture_output=True, text=True).stdout
    present = debian_versions(listing)
    if missing := lacking_debian_packages(packages, present):
        raise InputError(
            f"this host lacks {', '.join(missing)}, and the local sandbox installs no Debian "
            f"package. Run `sudo apt-get install {' '.join(missing)}`, or use the docker sandbox."
        )
    return {name: present[name] for name in map(debian_name, packages)}


def python_environment(
    requirements: Sequence[str], lock: bytes | None
) -> tuple[Path, dict[str, str]]:
    """The `bin` folder of a kept virtual environment, and the versions of all that it holds."""
    area = cache_directory("environments")
    # Its scripts name their interpreter by its full path, so a moved cache needs a new one.
    inputs = (tuple(requirements), lock, sys.version, sys.base_prefix, str(area))
    root = area / hashlib.sha256(repr(inputs).encode()).hexdigest()
    record = root / _VERSIONS_FILE
    with taking_turns(f"environment-{root.name}", "install the same packages"):
        if not record.is_file():
            stop_any_preview()
            try:
                write_whole(record, json.dumps(_install(root, requirements, lock)).encode())
            except BaseException:
                shutil.rmtree(root, ignore_errors=True)
                raise
    return root / "bin", dict(json.loads(record.read_text()))


def _install(root: Path, requirements: Sequence[str], lock: bytes | None) -> dict[str, str]:
    """It follows the `installed-downloads` stage of Dockerfile.cuda."""
    python = str(root / "bin/python3")
    pip = (python, "-m", "pip")
    install = (*pip, "install", "--only-binary=:all:", "--no-user", "--no-input")
    lock_file, locked = root / "lock.txt", root / "locked.txt"
    variables = _pip_variables()
    with progress.step("Installing a tool's Python packages") as step:

        def run(*command: str) -> str:
            return _output(command, variables, WorkLog(step))

        run(sys.executable, "-m", "venv", "--clear", str(root))
        if lock:
            lock_file.write_bytes(lock)
            run(*install, "--require-hashes", f"--requirement={lock_file}")
        if requirements:
            locked.write_text(run(*pip, "freeze") if lock else "")
            run(*install, f"--constraint={locked}", *requirements)
        return dict(sorted(wheel_versions(run(python, *LIST_WHEELS)).items()))


def _pip_variables() -> dict[str, str]:
    """The new environment's pip is to reach the index that an image's would."""
    settings = pip_settings()
    indexes = f"{settings.get('index-url', '')} {settings.get('extra-index-url', '')}".split()
    return {
        **{name: it for name, it in os.environ.items() if name not in _MISLEADING_VARIABLES},
        **{f"PIP_{name.upper().replace('-', '_')}": it for name, it in settings.items()},
        **no_proxy_variables(os.environ, indexes),
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }


def _output(command: Sequence[str], variables: dict[str, str], log: WorkLog) -> str:
    done = subprocess.run(
        command,
        env=variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode != 0:
        log.add(done.stdout + done.stderr)
        raise log.failure(
            "cannot install the Python packages. Check the names and versions under `install`, "
            "that each has a wheel for this Python, the network and pip's index-url."
        )
    return done.stdout
