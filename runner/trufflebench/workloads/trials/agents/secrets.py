"""Keys: read from named variables, and struck from all that could repeat them."""

import json
import os
import re
from collections.abc import Iterable
from urllib.parse import quote

from trufflebench.support import progress
from trufflebench.support.errors import InputError

REDACTED = "[redacted]"

DISTINCTIVE_LENGTH = 8  # a shorter key is struck only where it stands as a word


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
