"""Prints the best files of the working directory for a query: `rank.py LIMIT -- QUERY`."""

import json
import sys
from itertools import islice
from pathlib import Path

from trufflebench.baseline.ripgrep import RankedFile, rank_files

LARGEST_BYTES = 2 << 20


def hit_of(file: RankedFile) -> dict[str, str | int] | None:
    """None for a binary or huge file, which has no lines to show."""
    with open(file.path, "rb") as opened:
        content = opened.read(LARGEST_BYTES + 1)
    if b"\0" in content or len(content) > LARGEST_BYTES:
        return None
    lines = max(1, content.count(b"\n") + (not content.endswith(b"\n")))
    return {"path": file.path, "from": file.first_line, "to": min(file.last_line, lines)}


if __name__ == "__main__":
    _, limit, _, query = sys.argv
    ranked = rank_files(Path(), query, [".git"], LARGEST_BYTES)
    for hit in islice(filter(None, map(hit_of, ranked)), int(limit)):
        print(json.dumps(hit, separators=(",", ":")))
