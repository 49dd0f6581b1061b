import json

import pytest

# It finds the lines that hold the query. As an MCP server, it answers with the same text.
GREP = """#!/usr/bin/env -S python3 -IS
import json, os, pathlib, sys
FAULT = os.environ.get("FAULT")

def found(query):
    if FAULT == "prose" and query == "zqxjvk":
        return "Nothing was found.\\n"
    hits = [
        f"{path}:{number - (FAULT == 'early' and number > 1)}\\n"
        for path in sorted(pathlib.Path().rglob("*.rs"))
        for number, line in enumerate(path.read_bytes().split(b"\\n"), 1)
        if query.encode() in line and FAULT != "blind"
    ]
    return "".join(hits[:10])

if sys.argv[1:]:
    sys.exit(print(found(sys.argv[1]), end=""))
for message in map(json.loads, sys.stdin):
    asked = message.get("params", {})
    if message["method"] == "initialize":
        result = {"protocolVersion": asked["protocolVersion"], "capabilities": {"tools": {}}}
    elif message["method"] == "tools/list":
        result = {"tools": [{"name": "search", "inputSchema": {}}]}
    elif message["method"] == "tools/call":
        result = {"content": [{"type": "text", "text": found(asked["arguments"]["query"])}]}
    else:
        continue
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""


@pytest.fixture
def rehearsed(project):
    """Gives the exit code of `doctor --rehearse`, and the lines of its arms."""
    (project.root / "grep").write_text(GREP)
    (project.root / "grep").chmod(0o755)
    (project.root / "models").mkdir()
    (project.root / "inference.toml").write_text(
        'model_dir = "models"\nrerank_model_dir = "models"'
    )

    def rehearse(sandbox="local"):
        done = project.command(
            "doctor", project.config, "--rehearse", "--sandbox", sandbox, "--json"
        )
        assert done.stdout, done.stderr
        return done.code, [it for it in json.loads(done.stdout)["checks"] if "arm" in it]

    return rehearse
