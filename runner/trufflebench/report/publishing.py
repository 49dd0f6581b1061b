"""Text that leaves this host names no home directory and no other user.

It is changed as it is shown, so that the terminal and the run's own records keep the whole truth,
and runs that are already stored are covered too.
"""

import os
import re
import shlex
from collections.abc import Iterable
from functools import cache
from urllib.parse import quote

# A path begins after a space, quote, sign, scheme, ellipsis, escape, flag or colour.
# After anything else it goes on from a folder, as in `app/(main)/home/page.tsx`.
_START = (
    r"(?=/)(?:(?<![^\s\"'`=:,;|<>(\[{])"
    r"|(?<=://)|(?<=\.\.\.)|(?<=\\[nt])|(?<=-[IL])|(?<=[\[;]\dm))"
)
_END = r"(?![\w-]|\.\w)"
_DISK = r"/(?:data|export|gpfs|lustre|media|mnt|net|nfs|scratch|srv|usr|var)\d*(?:/[\w-]+)?"
_ANY_HOME = re.compile(rf"{_START}(?:(?:{_DISK})?/home|/Users)/[\w@-]+(?:\.[\w@-]+)*")

# The warnings of runs/grading.py and telemetry/ that tell who else used the host or a card.
_OTHERS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(times may read high:) .+?(?=( and \d+ more)? shared this host)", r"\1 another run"),
        (r"(is also used by) .+(?=\. Device memory, )", r"\1 other programs"),
        (r"(was shared with) .+(?= while measuring, )", r"\1 other programs"),
        (r"PID \d+(?= could be the subject's)", "a process"),
    ]
]


def published(text: str) -> str:
    """The user's home becomes `~`, and any other `~someone`."""
    if "/" in text:
        text = _ANY_HOME.sub("~someone", without_own_home(text))
    for pattern, replacement in _OTHERS:
        text = pattern.sub(replacement, text)
    return text


def without_own_home(text: str) -> str:
    """For text that is graded, where a route such as `/home/index` must not be taken for a home."""
    return _own_home(os.environ.get("HOME")).sub("~", text)


def published_command(words: Iterable[str]) -> str:
    """For a shell, which expands `~/` only outside quotes."""
    return " ".join(
        f"~/{shlex.quote(word[2:])}" if word.startswith("~/") else shlex.quote(word)
        for word in map(published, words)
    )


@cache
def _own_home(variable: str | None) -> re.Pattern[str]:
    home = os.path.expanduser("~") if variable is None else variable
    homes = {os.path.abspath(home), os.path.realpath(home)} if os.path.isabs(home) else set()
    forms = {form for it in homes - {"/"} for form in (it, quote(os.fsencode(it)))}
    longest_first = map(re.escape, sorted(forms, key=len, reverse=True))
    return re.compile(f"{_START}(?:{'|'.join(longest_first) or '(?!)'}){_END}")
