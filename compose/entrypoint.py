"""Starts trufflebench in the controller's container.

This file and the controller are run from the mounted checkout, and the packages are installed
by the hash of their lock, so nothing of an earlier checkout can run.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path
from typing import NoReturn

CHECKOUT = Path("/checkout")  # where launch.sh mounts it
LOCK = CHECKOUT / "requirements/run.txt"
UNFIT_HOST = 2


def main() -> NoReturn:
    end_with_launcher()
    program = str(locked_environment() / "bin/trufflebench")
    os.execv(program, [program, *sys.argv[1:]])


def end_with_launcher() -> None:
    """The launcher passes every signal on, but for the SIGKILL of `docker kill`."""
    watch = f"tail --pid={os.environ['LAUNCHER_PID']} --follow /dev/null; kill {os.getpid()}"
    subprocess.Popen(watch, shell=True, stdin=subprocess.DEVNULL, start_new_session=True)


def locked_environment() -> Path:
    inputs = (sys.version, LOCK.read_bytes(), (CHECKOUT / "pyproject.toml").read_bytes())
    digest = hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]
    environment = Path(os.environ["CONTROLLER_CACHE"], digest)
    with environment.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (environment / "complete").exists():
            install(environment)
            (environment / "complete").touch()
    return environment


def install(environment: Path) -> None:
    print("Installing the controller's Python packages", file=sys.stderr)
    venv.create(environment, system_site_packages=True, clear=True, symlinks=True)  # for its pip
    pip = [str(environment / "bin/python"), "-m", "pip", "install", "--quiet", "--no-compile"]
    pip += ["--cache-dir", str(environment.with_name("pip"))]  # its own lies in the read-only home
    for arguments in (
        ["--ignore-installed", "--require-hashes", "--requirement", str(LOCK)],
        ["--no-deps", "--no-build-isolation", "--editable", str(CHECKOUT)],
    ):
        if subprocess.run([*pip, *arguments], stdout=sys.stderr).returncode != 0:
            shutil.rmtree(environment)
            refuse(
                "pip cannot install the controller, as it says above. Check the network, "
                "PIP_INDEX_URL and the proxy."
            )


def refuse(message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(UNFIT_HOST)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
