"""How this host's cargo reaches its registry, in a form that a container's cargo can use."""

import os
import re
import tomllib
from functools import reduce
from pathlib import Path
from typing import Any

import tomli_w

from trufflebench.builds import host_settings
from trufflebench.support.errors import InputError

SETTINGS_DIRECTORY = "/settings"  # where the files are to be mounted
CONFIG_FILE = "config.toml"

_CA_BUNDLE_FILE = "ca-bundle.crt"
# Only settings that mean the same in a container, and that cannot change what is compiled.
_SETTING = re.compile(
    r"http\.(low-speed-limit|multiplexing|proxy|timeout)|net\.retry"
    r"|registries\..+\.(index|protocol)|source\..+\.(registry|replace-with)"
)
_VARIABLE = re.compile(
    r"CARGO_(HTTP_(LOW_SPEED_LIMIT|MULTIPLEXING|PROXY|TIMEOUT)|NET_RETRY"
    r"|REGISTRIES_.+_(INDEX|PROTOCOL))"
)

Settings = dict[tuple[str, ...], Any]  # by the parts of each dotted key


def settings_files() -> dict[str, bytes]:
    """Cargo's configuration and certificates, by file name. They may hold credentials."""
    host = flattened(_host_config())
    settings = {key: value for key, value in host.items() if _SETTING.fullmatch(".".join(key))}
    # A folder of vendored crates is not in the container, so nothing may be replaced with it.
    folders = {key[1] for key in host if key[-1] in ("directory", "local-registry")}
    settings = {key: value for key, value in settings.items() if value not in folders}
    files = {}
    own_bundle = os.environ.get("CARGO_HTTP_CAINFO") or host.get(("http", "cainfo"))
    if bundle := host_settings.ca_bundle(own_bundle):
        files[_CA_BUNDLE_FILE] = bundle.read_bytes()
        settings["http", "cainfo"] = f"{SETTINGS_DIRECTORY}/{_CA_BUNDLE_FILE}"
    files[CONFIG_FILE] = as_toml(settings)
    return files


def settings_variables(files: dict[str, bytes]) -> dict[str, str]:
    """For a cargo that has these `settings_files`."""
    own = {name: value for name, value in os.environ.items() if _VARIABLE.fullmatch(name)}
    return host_settings.proxy_variables(*files.values(), *map(os.fsencode, own.values())) | own


def named_registries() -> dict[str, str]:
    """The index of each registry that a manifest may name."""
    settings = flattened(_host_config())
    named = {
        key[1]: str(it)
        for key, it in settings.items()
        if (key[0], key[-1]) == ("registries", "index")
    }
    for variable, index in os.environ.items():
        if found := re.fullmatch("CARGO_REGISTRIES_(.+)_INDEX", variable):
            named[found[1].lower()] = named[found[1].lower().replace("_", "-")] = index
    return named


def _host_config() -> dict[str, Any]:
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    for path in (home / "config", home / "config.toml"):  # in cargo's order of preference
        if os.path.isfile(path):
            try:
                return tomllib.loads(path.read_text())
            except (OSError, ValueError) as error:
                raise InputError(
                    f"cannot read cargo's settings in {path} ({error}). Correct that file."
                ) from error
    return {}


def flattened(table: dict[str, Any]) -> Settings:
    settings: Settings = {}
    for name, value in table.items():
        inner = flattened(value) if isinstance(value, dict) else {(): value}
        settings |= {(name, *key): it for key, it in inner.items()}
    return settings


def as_toml(settings: Settings) -> bytes:
    document: dict[str, Any] = {}
    for (*tables, key), value in settings.items():
        reduce(lambda outer, name: outer.setdefault(name, {}), tables, document)[key] = value
    return tomli_w.dumps(document).encode()
