#!/usr/bin/env python3
"""Ranks files by their lines that hold the whole query: `literal.py LIMIT -- QUERY`."""

import json
import os
import subprocess
import sys

FLAGS = ("--count", "--null", "--fixed-strings", "--ignore-case", "--hidden", "--glob=!.git")

if __name__ == "__main__":
    _, limit, _, query = sys.argv
    found = subprocess.run(["rg", *FLAGS, "--regexp", query, "./"], stdout=subprocess.PIPE)
    if found.returncode not in (0, 1):
        sys.exit(2)
    rows = (line.split("\0") for line in os.fsdecode(found.stdout).split("\n")[:-1])
    # semble's benchmark leaves ties to the order of ripgrep's threads. Here the path decides.
    ranked = sorted((-int(count), path) for path, count in rows)
    print(json.dumps([path for _, path in ranked[: int(limit)]]))
