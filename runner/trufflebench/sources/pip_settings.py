"""How the user's pip reaches its package index."""

import ast
import os
import subprocess
import sys

_OPTIONS = ("cert", "extra-index-url", "index-url", "proxy", "retries", "timeout", "trusted-host")


def pip_settings() -> dict[str, str]:
    """The options that are set, by pip's name for each. uv's variables also give `index-url`."""
    command = [sys.executable, "-m", "pip", "config", "list"]
    listing = subprocess.run(command, capture_output=True, text=True).stdout
    in_files = dict(line.split("=", 1) for line in listing.splitlines() if "=" in line)
    settings = {}
    for name in _OPTIONS:
        variables = [f"PIP_{name.upper().replace('-', '_')}"]
        if name == "index-url":
            variables += ["UV_DEFAULT_INDEX", "UV_INDEX_URL"]
        quoted = in_files.get(f"install.{name}") or in_files.get(f"global.{name}", "''")
        if value := next(filter(None, map(os.environ.get, variables)), ast.literal_eval(quoted)):
            settings[name] = value.replace("\n", " ")
    return settings
