#!/usr/bin/env python3
"""An MCP server for semble at `alpha=0`, a mode that only its Python interface has."""

import json
import sys

from semble import SembleIndex

TOOL = {"name": "search", "inputSchema": {"type": "object"}}


def search(index, arguments):
    chunks = (it.chunk for it in index.search(alpha=0.0, **arguments))
    keys = ("file_path", "start_line", "end_line")
    text = json.dumps({"results": [{key: getattr(it, key) for key in keys} for it in chunks]})
    return {"content": [{"type": "text", "text": text}]}


def result_of(index, method, params):
    if method == "tools/call":
        return search(index, params["arguments"])
    if method == "tools/list":
        return {"tools": [TOOL]}
    about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "semble-bm25", "version": "1"}}
    return about | {"protocolVersion": params["protocolVersion"]}


if __name__ == "__main__":
    index = SembleIndex.from_path(sys.argv[1])
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = result_of(index, request["method"], request["params"])
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
