"""Calls written out by a test, and read by trufflepig's adapter."""

import json
from typing import NamedTuple

from trufflebench.record.events import Call, Execution
from trufflebench.scoring.replies import Exchange


class Ended(NamedTuple):
    """A reply from a process that did not simply exit with 0."""

    stdout: object
    return_code: int | None
    stderr: bytes = b""
    ending: str = "exited"


def error(message):
    """trufflepig reports every error in this form."""
    return Ended({"error": message}, 2, f"{message}\n".encode())


def execution(reply):
    """`reply` is an Ended, or else stdout as bytes or as a JSON value."""
    fields = (reply if isinstance(reply, Ended) else Ended(reply, 0))._asdict()
    if not isinstance(fields["stdout"], bytes):
        fields["stdout"] = json.dumps(fields["stdout"]).encode() + b"\n"
    return Execution(argv=[], started_ns=0, elapsed_ns=10**8, max_rss_bytes=None, **fields)


def exchange(parser, operation, reply, **changes):
    fields = dict(execution(reply)) | {"operation": operation, "budget": 600}
    return Exchange(Call(**fields | changes), parser)
