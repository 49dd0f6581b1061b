"""`--format lines`: pages and source as trufflepig prints them for agents."""

import os
from collections.abc import Mapping
from typing import Any

from trufflebench.baseline.result_sets import StoredHit
from trufflebench.support.paths import encode_path

_Fields = Mapping[str, Any]


def hit_line(handle: str, hit: StoredHit, in_workspace: bool) -> str:
    region, member = hit.region, f"{hit.member.name}/" if in_workspace else ""
    place = f"{member}{encode_path(os.fsencode(region.path))}:{region.start_line}-{region.end_line}"
    return "\t".join(filter(None, (handle, place, region.name)))


def page_text(page: _Fields, is_first: bool, limit: int) -> str:
    """Its `hits` are lines already."""
    is_full = len(page["hits"]) >= limit
    hint = " (-n N raises the page size)" if is_full else " (-b N raises the token budget)"
    paging = _paging("more", page, hint if is_first else "")
    return _text([*page["hits"], f"coverage: {'; '.join(_coverage(page))}", *paging])


def show_text(shown: _Fields) -> str:
    rows, member = shown["lines"], f" ({shown['member']})" if "member" in shown else ""
    extent = f"lines {rows[0]['line']}-{rows[-1]['line']}" if rows else "(empty)"
    lines = [f"{shown['path']}{member} {extent}"]
    for row in rows:
        text = row["text"].removesuffix("\n" if row["encoding"] == "utf8" else "\\x0a")
        lines.append(f"{row['line']}\t{text}")
    lines += _paging("show", shown)
    lines.append(f"verified: {'true' if shown['verified'] else 'current file'}")
    if any(row["encoding"] != "utf8" for row in rows):
        lines.append("encoding: byte-escaped")
    return _text(lines)


def _coverage(page: _Fields) -> list[str]:
    coverage = page["coverage"]
    if "workspace" in page:
        parts, lanes = list(map(_member, coverage)), [row.get("issues", {}) for row in coverage]
    else:
        parts, lanes = (
            [f"indexed {coverage['indexed_files']}/{coverage['total_files']}"],
            [coverage],
        )
    for lane in ("semantic", "rerank"):
        statuses = {it.get(f"{lane}_status", "ready") for it in lanes} - {"ready"}
        parts += [f"{lane} {max(statuses)}"] if statuses else []
    return [*parts, f"scope {page['scope']}"] if page.get("scope") else parts


def _member(row: _Fields) -> str:
    if row["state"] != "searched":
        return f"{row['member']} {row['state']} ({' '.join(row['reason'].split())})"
    state = "partial" if row["partial"] else "complete"
    return f"{row['member']} {state}{' truncated' if row['truncated'] else ''}"


def _paging(verb: str, reply: _Fields, hint: str = "") -> list[str]:
    following = [f"next: {verb} {reply['next']}{hint}"] if reply["next"] else []
    return [*following, "truncated: true"] if reply["truncated"] else following


def _text(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
