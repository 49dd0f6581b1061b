"""Runs trufflebench's own bootstrap on the host's Python, for an engine that has no base image.

Its argument is a temporary folder for the packages, so nothing is installed on the host.
"""

import importlib.util
import logging
import signal
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
UNFIT_HOST = 2


def main(folder: Path) -> None:
    print("Fetching the Python packages that make a base image", file=sys.stderr)
    folder.mkdir()
    options = ["--quiet", "--no-compile", "--no-warn-conflicts", "--require-hashes"]
    lock = CHECKOUT / "requirements/run.txt"
    run(*pip(folder), "install", *options, "--target", folder / "lock", "--requirement", lock)
    sys.path[:0] = [str(CHECKOUT / "runner"), str(folder / "lock")]
    bootstrap()


def pip(folder: Path) -> list[str | Path]:
    """Debian and Ubuntu install Python without pip, but their apt can fetch it for any user."""
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    run("apt-get", "download", "python3-pip", cwd=folder)
    run("dpkg-deb", "--extract", *folder.glob("python3-pip_*.deb"), folder)
    return [sys.executable, folder / "usr/lib/python3/dist-packages/pip"]


def run(*command: str | Path, cwd: Path | None = None) -> None:
    subprocess.run(command, cwd=cwd, check=True)


def bootstrap() -> None:
    from trufflebench.builds.base_images import resolve_base
    from trufflebench.builds.debian_releases import DEFAULT_BASE
    from trufflebench.builds.engine import connect, engine_errors
    from trufflebench.support.errors import InputError

    try:
        with engine_errors("make a base image"):
            resolve_base(connect(), DEFAULT_BASE)
    except InputError as error:
        refuse(str(error))


def refuse(message: str) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(UNFIT_HOST)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main(Path(sys.argv[1]))
    except (OSError, subprocess.CalledProcessError):
        refuse(
            "cannot fetch the Python packages that make a base image. Check the network, "
            "PIP_INDEX_URL and that pip is installed, or bring the base with `docker load`."
        )
    except KeyboardInterrupt:
        sys.exit(130)
