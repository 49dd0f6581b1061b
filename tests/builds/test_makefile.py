import shutil
import subprocess
import sys

import pytest

from trufflebench.support.locations import bundled_file

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="this host has no make")

# As Debian's Python without python3-venv: the environment is half made when venv gives up.
WITHOUT_ENSUREPIP = f"""#!/bin/sh
[ "$2" = venv ] || exec {sys.executable} "$@"
{sys.executable} "$@" --without-pip
exit 1
"""


def make_setup(folder, python):
    (folder / "python").write_text(python)
    (folder / "python").chmod(0o755)
    (folder / "requirements").mkdir(exist_ok=True)
    for name in ("pyproject.toml", "requirements/run.txt"):
        (folder / name).touch()
    makefile = bundled_file("Dockerfile.cuda").with_name("Makefile")
    command = ["make", "--file", makefile, "setup", "PYTHON=./python"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_a_half_made_environment_is_made_afresh_and_the_package_is_named(tmp_path):
    assert "install python3-venv" in make_setup(tmp_path, WITHOUT_ENSUREPIP).stderr
    (tmp_path / ".venv/stale").touch()
    again = make_setup(tmp_path, WITHOUT_ENSUREPIP)
    assert again.returncode != 0
    assert "install python3-venv" in again.stderr
    assert not (tmp_path / ".venv/stale").exists()


def test_too_old_a_python_is_named_before_anything_is_made(tmp_path):
    old = f'#!/bin/sh\nexec {sys.executable} -c "import sys; sys.version_info = (3, 10); $2"'
    assert "./python is not Python 3.11 or later" in make_setup(tmp_path, old).stderr
    assert not (tmp_path / ".venv").exists()
