import os
import shutil
import subprocess

import pytest


@pytest.fixture(scope="session")
def compose_command():
    for command in (["docker", "compose"], ["docker-compose"]):
        version = [*command, "version"]
        if shutil.which(command[0]) and not subprocess.run(version, capture_output=True).returncode:
            return command
    reason = "neither `docker compose` nor `docker-compose` is installed"
    return pytest.fail(reason) if os.environ.get("CI") == "true" else pytest.skip(reason)
