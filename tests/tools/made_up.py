"""Two small tools that give the project's hits. FAULT makes the search for `retry` go wrong."""

from tests.project import HITS

_COMMON = f"""#!/usr/bin/env -S python3 -IS
import json, os, sys, time
HITS = {HITS!r}
FAULT = os.environ.get("FAULT")

def hits(query):
    return [it.split("/", 1)[1] for it in HITS.get(query, [])]
"""

TOOL = (
    _COMMON
    + """
verb, *rest = sys.argv[1:]
if verb == "index":
    more = {"writes": ".", "forgets": os.environ["TMPDIR"]}.get(FAULT, rest[0])
    for folder in (rest[0], os.environ["HOME"], more):
        open(folder + "/made", "w").close()
    sys.exit()
assert os.path.exists(os.environ["HOME"] + "/made"), "no index"
query = rest[0]
if FAULT == "slow":
    time.sleep(1)
if query.startswith("retry"):
    if FAULT == "outside":
        sys.exit(print("/etc/hostname:1"))
    if FAULT == "prose":
        sys.exit(print("Error: the index is locked"))
    if FAULT == "offsets":
        sys.exit(print("src/net.rs:4000-4100"))
    if FAULT == "piped":
        sys.exit(print("it broke", file=sys.stderr))
    if FAULT == "crash":
        sys.exit("it broke")
found = hits(query)
if FAULT == "forgets":  # its index is in TMPDIR
    found = ["README.md"] if os.path.exists(os.environ["TMPDIR"] + "/made") else []
for hit in found:
    print(os.path.abspath(hit) + ": some text")
sys.exit(0 if found else 1)
"""
)

# Written from the protocol's specification: it serves nothing before the handshake has ended.
SERVER = (
    _COMMON
    + """
def send(**body):
    print(json.dumps({"jsonrpc": "2.0", **body}), flush=True)

print("Starting up", flush=True)
ready = False
for line in sys.stdin:
    message = json.loads(line)
    method, number = message.get("method"), message.get("id")
    if method == "initialize":
        version = message["params"]["protocolVersion"]
        send(id=number, result={"protocolVersion": version, "capabilities": {"tools": {}}})
    elif method == "notifications/initialized":
        ready = True
    elif method and not ready:
        send(id=number, error={"code": -32002, "message": "not initialized"})
    elif method == "tools/list":
        send(id=number, result={"tools": [{"name": "search", "inputSchema": {}}]})
    elif method == "tools/call":
        arguments = message["params"]["arguments"]
        assert type(arguments["top"]) is int
        send(method="notifications/message", params={"level": "info", "data": "searching"})
        send(id=number, method="ping")
        sys.stderr.write("chatter " * 20000)
        query, failed = arguments["query"], False
        rows = [it.replace("-", ":").split(":") for it in hits(query)]
        text = json.dumps({"results": [[p, int(a) - 1, int(b) - 1] for p, a, b in rows]})
        if query.startswith("retry") and FAULT:
            if FAULT == "dies":
                sys.exit("out of luck")
            if FAULT == "hangs":
                time.sleep(60)
            text, failed = "Failed to index: disk on fire", FAULT == "error"
        send(id=number, result={"content": [{"type": "text", "text": text}], "isError": failed})
"""
)

COMMAND_BUILD = """
[builds.a]
tool = "command"
binary = "tool"
index = ["{binary}", "index", "{cache}"]
search = ["{binary}", "search", "{query}"]
output = "lines"
"""

MCP_BUILD = """
[builds.a]
tool = "mcp"
binary = "server"
server = ["{binary}"]
call = { name = "search", arguments = { query = "{query}", top = "{limit}" } }
output = { json = "results[*].{path: [0], start_line: [1], end_line: [2]}", lines_from = 0 }
"""


def arm(keys=""):
    return f'[arms.a]\nbuild = "a"\n{keys}\n'
