"""The versions of what an image holds, as the image itself reports them."""

import hashlib
import json

import docker

from trufflebench.builds.engine import engine_errors
from trufflebench.builds.jobs import Job, run_job
from trufflebench.support.errors import InputError
from trufflebench.support.locations import cache_directory
from trufflebench.support.staging import staged_file

TOOLCHAIN_PROGRAMS = ("cargo", "clang", "gcc", "mold", "rustc", "sccache")

_REPORT_VERSIONS = rf"""
import importlib.metadata, json, os, platform, re, shutil, sqlite3, subprocess

system = platform.freedesktop_os_release()
versions = dict(
    os=(system["ID"] + " " + system.get("VERSION_ID", "")).strip(),
    glibc=os.confstr("CS_GNU_LIBC_VERSION").split()[1],
    python=platform.python_version(),
    sqlite=sqlite3.sqlite_version,
)
for name, program in [("ripgrep", "rg"), *((name, name) for name in {TOOLCHAIN_PROGRAMS})]:
    if shutil.which(program):
        banner = subprocess.check_output([program, "--version"], text=True)
        versions[name] = re.search(r"\d+(\.\d+)+", banner)[0]
for wheel in importlib.metadata.distributions():
    versions[re.sub("[_.]", "-", wheel.name.lower())] = wheel.version
print(json.dumps(versions, sort_keys=True))
"""


def versions_in(client: docker.DockerClient, image_id: str) -> dict[str, str]:
    """An image never changes, so it is asked once."""
    key = hashlib.sha256(f"{image_id}{_REPORT_VERSIONS}".encode()).hexdigest()
    record = cache_directory("versions") / f"{key}.json"
    if not record.is_file():
        with staged_file(record) as draft:
            draft.write_text(_ask(client, image_id))
    return dict(json.loads(record.read_text()))


def _ask(client: docker.DockerClient, image_id: str) -> str:
    output: list[str] = []
    job = Job(image_id, ["/usr/bin/python3", "-I", "-c", _REPORT_VERSIONS])
    with engine_errors(f"run the image {image_id}"):
        exit_code = run_job(client, job, output.append)
    last_line = "".join(output).strip().rpartition("\n")[2]
    if exit_code != 0:
        raise InputError(
            f"the image {image_id} cannot report its versions ({last_line}). "
            "Set container.base_image to one whose python3 is 3.11 or later."
        )
    return last_line
