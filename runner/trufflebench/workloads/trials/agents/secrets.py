"""Keys: read from named variables or found in settings, and struck from all that is recorded."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote

from trufflebench.sources.downloads import without_credentials
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.fields import expand_variables
from trufflebench.workloads.trials.options import AgentConfig

REDACTED = "[redacted]"

DISTINCTIVE_LENGTH = 8  # a shorter key is struck only where it stands as a word

_URL = re.compile(r"[A-Za-z][\w+.-]*://[^\s\"'`<>]+")
_KEY_NAME = re.compile(
    r"(key|token|secret|(?<!by)pass(word|wd)?|auth(orization)?|credentials?)$", re.I
)
# As in `--api-key VALUE`, `KEY=VALUE`, `"apiKey": VALUE`, `x-api-key: VALUE` and `Bearer VALUE`.
_NAMED_VALUE = re.compile(
    r"(?=(?<![\w-])(?:(--?[\w-]+)\s+|([\w-]+)=|(\w+[_-][\w-]+|\w+(?=[\"']))[\"']?:\s*"
    r"|(?:Bearer|Authorization:\s*\w+)\s+)"
    r"(?:\"([^\"]+)\"|'([^']+)'|([^\s\"'&;]+)))"
)
_USER_AND_PASSWORD = re.compile(r"(?<!\S)(?:-u|--user)[ =][\"']?[^\s:]+:([^\s\"']+)")
_NO_KEY = ("$", "{", "-")  # the start of a variable, a placeholder or another option
_LONG_WORD = re.compile(r"[A-Za-z0-9]{20,}")
_ORDINARY = re.compile(r"[A-Za-z_]+|\d+|[0-9a-f]{40}")  # a word, a name, a number or a commit


def read_secret(variable: str) -> str:
    secret = os.environ.get(variable, "").strip()
    if not secret:
        raise InputError(f"the variable {variable} is not set. Export it with the key.")
    if len(secret) < DISTINCTIVE_LENGTH:
        progress.log.warning(
            "%s is so short that it may be an ordinary word, which will be struck from commands "
            "and answers too. If no key is needed, do not name the variable.",
            variable,
        )
    return secret


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        spellings = {
            spelling
            for secret in secrets
            for escaped in [json.dumps(secret)[1:-1]]
            for spelling in (secret, escaped, escaped.replace("/", "\\/"), quote(secret, safe=""))
        }
        self._distinctive = [os.fsencode(it) for it in spellings if len(it) >= DISTINCTIVE_LENGTH]
        self._patterns = [
            re.escape(it) if len(it) >= DISTINCTIVE_LENGTH else rf"(?<!\w){re.escape(it)}(?!\w)"
            for it in sorted(spellings, key=len, reverse=True)
        ]

    def text(self, text: str) -> str:
        """Also replaces lone surrogates, which JSON can carry and nothing else can."""
        for pattern in self._patterns:
            text = re.sub(pattern, REDACTED, text)
        return text.encode(errors="replace").decode()

    def output(self, output: bytes) -> bytes:
        """For a command's output, in case a corpus holds the key."""
        for spelling in sorted(self._distinctive, key=len, reverse=True):
            output = output.replace(spelling, REDACTED.encode())
        return output


def recorded_settings(config: AgentConfig) -> dict[str, Any]:
    """Variables by name, and no key. What is left out has a check sum, for `--resume`."""
    record = config.model_dump(mode="json", exclude_none=True)
    redactor = Redactor(_possible_keys([config.base_url, *_free_settings(config)]))
    record["environment"] = {
        name: f"check sum {_check_sum(name, value)}" for name, value in config.environment.items()
    }
    for field in ("base_url", "command", "parameters"):
        if field in record:
            written, record[field] = record[field], _without_keys(record[field], redactor)
            if record[field] != written:
                record[f"{field}_check_sum"] = _check_sum(field, written)
    return record


def written_keys(config: AgentConfig) -> set[str]:
    return keys_in([expand_variables(config.base_url or ""), *_free_settings(config)])


def keys_in(setting: Any) -> set[str]:
    """The keys that are so distinctive that no command, output or answer holds one by chance."""
    distinctive = (it for it in _possible_keys(setting) if len(it) >= DISTINCTIVE_LENGTH)
    return {it for it in distinctive if not _ORDINARY.fullmatch(it)}


def _free_settings(config: AgentConfig) -> list[Any]:
    return [config.environment, config.parameters, " ".join(config.command or ())]


def _possible_keys(setting: Any) -> set[str]:
    """Every value that may be a key, judged by its name, its place or its form."""
    found = (spelling for key in _keys("", setting) for spelling in (key, unquote(key)))
    return {key for key in found if key and not key.startswith(_NO_KEY)}


def _keys(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        for inner_name, inner in value.items():
            yield from _keys(inner_name, inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _keys(name, inner)
    elif isinstance(value, str):
        if _KEY_NAME.search(name):
            yield value
        yield from _keys_within(value)


def _keys_within(text: str) -> Iterator[str]:
    for found in _NAMED_VALUE.findall(text):
        if _KEY_NAME.search("".join(found[:3]) or "token"):
            yield "".join(found[3:])
    yield from _USER_AND_PASSWORD.findall(text)
    for word in re.split(r"[^\w-]+", text):
        if any(not (it.isalpha() or it.isdigit()) for it in _LONG_WORD.findall(word)):
            yield word
    for url in _URL.findall(text):
        if login := re.match(r"[^:]+://([^/:@]*(?::(?!\d+/)[^@]*)?)@", url):
            yield login[1]
            yield login[1].split(":", 1)[-1]


def _without_keys(value: Any, redactor: Redactor, name: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _without_keys(inner, redactor, key) for key, inner in value.items()}
    if isinstance(value, list):
        options = (it if re.fullmatch(r"--?[\w-]+", str(it)) else "" for it in ["", *value])
        return [_without_keys(it, redactor, next(options)) for it in value]
    if not isinstance(value, str):
        return value
    if _KEY_NAME.search(name) and not value.startswith(_NO_KEY):
        return REDACTED
    return redactor.text(_URL.sub(lambda url: without_credentials(url[0]), value))


def _check_sum(name: str, value: Any) -> str:
    """The hash is slow and short, so it shows a change but is a poor way to test guesses."""
    content = json.dumps(value, sort_keys=True).encode()
    return hashlib.scrypt(content, salt=name.encode(), n=1 << 14, r=8, p=1, dklen=3).hex()
