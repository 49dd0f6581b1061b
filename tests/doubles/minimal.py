"""The least that upstream's scripts ask of a binary: `search` and `show`, and nothing else.

It finds every file of its root. Any other call fails, or with IGNORES_OTHERS is echoed.
"""

import json
import os
import sys
from pathlib import Path

*flags, verb, argument = ["", *sys.argv[1:]]
with open("calls", "a") as calls:
    print(*sys.argv[1:], file=calls)
if verb not in ("search", "show"):
    print(json.dumps({"argv": sys.argv[1:]}))
    sys.exit(0 if os.environ.get("IGNORES_OTHERS") else 2)

root = Path(flags[flags.index("--root") + 1])
files = sorted(path for path in root.rglob("*") if path.is_file())
member = {"member": root.name} if "--workspace" in flags else {}
if verb == "search":
    hits = [
        {"file": path.as_uri(), "start_line": 1, "end_line": 2, "handle": f"s:{index}", **member}
        for index, path in enumerate(files)
    ]
    print(json.dumps({"hits": hits, "next": None, "truncated": False}))
else:
    path = files[int(argument.removeprefix("s:"))]
    source = path.read_bytes()
    text = "".join(chr(it) if 31 < it < 127 and it != 92 else f"\\x{it:02x}" for it in source)
    line = {"start": 0, "end": len(source), "text": text, "encoding": "byte-escaped"}
    shown = {"path": path.as_uri().removeprefix(f"{root.as_uri()}/"), "lines": [line], **member}
    print(json.dumps(shown | {"repository": str(root), "revision": "r", "verified": True}))
