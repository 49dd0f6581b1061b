#!/usr/bin/python3 -IS
"""The `trufflepig` of an assisted trial: the arm's binary, with the arm's flags and no others.

It runs inside the sandbox, with the standard library alone. It logs each call before printing the
reply, so that the record is whole even if the agent pipes the reply elsewhere.
"""

import base64
import json
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

BINDING_FILE = "binding.json"  # beside this script
USAGE = """\
trufflepig search QUERY   the files that match best, as JSON. QUERY is plain words, or sym:NAME
trufflepig show HANDLE    a hit's source. Also takes path:FILE:FIRST-LAST, or a reply's `next`
trufflepig more CURSOR    the next page of a search, by its `next`
trufflepig ctx HANDLE     what a hit uses, and what uses it
It takes no flags."""


def execute(argv: list[str], binding: dict[str, Any]) -> dict[str, Any]:
    # Output goes to files, since a daemon that the call starts could hold a pipe open for ever.
    with open(os.memfd_create("out"), "r+b") as out, open(os.memfd_create("err"), "r+b") as err:
        started = time.monotonic_ns()
        try:
            code = subprocess.run(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                env=binding["environment"],
                timeout=binding["seconds"],
            ).returncode
        except subprocess.TimeoutExpired:
            code = None
        return {
            "argv": argv,
            "ending": "timeout" if code is None else "exited",
            "return_code": code,
            "stdout": os.pread(out.fileno(), 1 << 20, 0),
            "stderr": os.pread(err.fileno(), 1 << 20, 0),
            "started_ns": started,
            "elapsed_ns": time.monotonic_ns() - started,
            "max_rss_bytes": None,
        }


def log(call: dict[str, Any], path: str) -> None:
    line = json.dumps(call, default=lambda output: {"base64": base64.b64encode(output).decode()})
    with suppress(OSError), open(path, "ab", buffering=0) as file:
        file.write(line.encode() + b"\n")


def main(arguments: list[str]) -> int:
    with open(os.path.join(os.path.dirname(os.path.realpath(__file__)), BINDING_FILE)) as file:
        binding = json.load(file)
    verb, *words = arguments or [""]
    argument = os.fsencode(" ".join(words)).decode(errors="replace").strip()
    asks_for_help = verb in ("help", "--help", "-h") or words == ["--help"]
    has_flags = len(words) > 1 and any(
        word.startswith("--") or word in ("-n", "-b") for word in words
    )
    if asks_for_help or has_flags or not argument or verb not in binding["verbs"]:
        print(USAGE, file=sys.stdout if asks_for_help else sys.stderr)
        return 0 if asks_for_help else 2

    argv = binding["verbs"][verb]
    place = argv.index("--budget") + 1
    budget = min(int(argv[place]), int(os.environ.get(binding["allowance"], argv[place])))
    argv[place] = str(budget)
    # The agent's shell limits the size of files, but an index may be larger.
    _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
    call = execute([*argv, f" {argument}" if argument.startswith("-") else argument], binding)
    log({**call, "operation": verb, "argument": argument, "budget": budget}, binding["log"])

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    sys.stdout.buffer.write(call["stdout"])
    sys.stderr.buffer.write(call["stderr"])
    code: int | None = call["return_code"]
    if code is None:
        print(f"trufflepig gave no answer in {binding['seconds']:g} s", file=sys.stderr)
        return 124
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
