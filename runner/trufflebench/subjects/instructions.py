"""An arm's own description of its tool, such as a skill file."""

import hashlib
from pathlib import Path

from trufflebench.record.run import Instructions
from trufflebench.support.errors import InputError
from trufflebench.support.saved import read_text

_MOST_BYTES = 100_000  # an agent may take its prompt as one argument, which holds 128 KiB


def read_instructions(path: Path) -> Instructions:
    """The hash is of the text, so it is the same however the file was saved."""
    text = read_text(path)
    if (size := len(text.encode())) > _MOST_BYTES:
        raise InputError(
            f"{path} has {size:,} bytes, and a prompt has room for {_MOST_BYTES:,}. Shorten it."
        )
    return Instructions(sha256=hashlib.sha256(text.encode()).hexdigest(), text=text)
