"""Calls written out by a test, and read by trufflepig's adapter."""

import json

from trufflebench.record.events import Call
from trufflebench.scoring.replies import Exchange


def exchange(parser, operation, reply, **changes):
    stdout = reply if isinstance(reply, bytes) else json.dumps(reply).encode() + b"\n"
    fields = {"ending": "exited", "return_code": 0, "stderr": b"", "budget": 600, "argv": []}
    fields |= {"started_ns": 0, "elapsed_ns": 10**8, "max_rss_bytes": None, "stdout": stdout}
    return Exchange(Call(operation=operation, **fields | changes), parser)
