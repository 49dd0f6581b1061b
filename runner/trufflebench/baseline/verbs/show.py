"""`show`: the source behind a handle, a continuation or a path."""

import io
import itertools
import os
import re

from trufflebench.baseline import result_sets
from trufflebench.baseline.arguments import ParsedCall
from trufflebench.baseline.client import Reply
from trufflebench.baseline.errors import CallError
from trufflebench.baseline.lines import show_text
from trufflebench.baseline.replies import Body, longest_reply
from trufflebench.baseline.result_sets import HANDLE, ResultSet, StoredHit
from trufflebench.baseline.source_files import TextFile, excluded, read_text_file, read_unchanged
from trufflebench.baseline.workspace import OpenWorkspace
from trufflebench.subjects.trufflepig.wire import decode_path, encode_line
from trufflebench.support.paths import encode_path
from trufflebench.support.tokens import TOKENIZER

_MOST_ROWS = 200
_HANDLE = re.compile(HANDLE)
_CONTINUATION = re.compile(rf"read:{HANDLE}@(?P<byte>[0-9]{{1,9}})")
_LINES = re.compile(r"path:(?P<file>.+):(?P<first>[0-9]{1,9})-(?P<last>[0-9]{1,9})")


def show(call: ParsedCall, workspace: OpenWorkspace) -> Reply:
    if lines := _LINES.fullmatch(call.argument):
        return _show_lines(call, workspace, lines["file"], int(lines["first"]), int(lines["last"]))
    continuation = _CONTINUATION.fullmatch(call.argument)
    target = continuation or _HANDLE.fullmatch(call.argument)
    if target is None:
        raise CallError("invalid_target", "pass SET:N, read:SET:N@BYTE or path:FILE:A-B")
    hit = result_sets.load_hit(call, workspace, target["set"], int(target["number"]))
    start = int(continuation["byte"]) if continuation else hit.region.start
    if not hit.region.start <= start <= hit.region.end:
        raise CallError("invalid_target", f"byte {start} lies outside the hit")
    source = read_unchanged(hit.member.root, hit.region)
    return _excerpt(call, workspace, f"{target['set']}:{target['number']}", hit, source, start)


def _show_lines(
    call: ParsedCall, workspace: OpenWorkspace, spelling: str, first: int, last: int
) -> Reply:
    if not 1 <= first <= last:
        raise CallError(
            "invalid_target", f"{first}-{last} is not a range of lines, which start at 1"
        )
    member = workspace.member_or_home(call.member)
    path = decode_path(spelling)
    file = (member.root / os.fsdecode(path)).resolve() if path and b"\0" not in path else None
    if file is None or not file.is_relative_to(member.root) or not file.is_file():
        raise CallError("invalid_target", f"{spelling} is not a file inside {member.root}")
    source = read_text_file(member.root, str(file.relative_to(member.root)))
    if source is None:
        raise excluded(spelling)
    hit = StoredHit(member, None, source.region_of_lines(first, last))
    results = ResultSet(call.argument, {}, [hit])
    reply = _excerpt(call, workspace, f"{results.id()}:1", hit, source, hit.region.start)
    # Only a continuation needs the set, and storing one may evict a search's.
    if f"read:{results.id()}".encode() in reply[1]:
        result_sets.store(call, results)
    return reply


def _excerpt(
    call: ParsedCall,
    workspace: OpenWorkspace,
    handle: str,
    hit: StoredHit,
    source: TextFile,
    start: int,
) -> Reply:
    end = hit.region.end
    lines = list(itertools.islice(io.BytesIO(source.content[start:end]), _MOST_ROWS))
    offsets = list(itertools.accumulate(map(len, lines), initial=start))
    first_line = source.content.count(b"\n", 0, start) + 1
    rows = [_row(first_line + row, offsets[row], line) for row, line in enumerate(lines)]
    is_verified = hit.generation is not None

    def excerpt_with(count: int) -> Body | str:
        is_cut = offsets[count] < end
        body = {
            "path": encode_path(os.fsencode(source.path)),
            "revision": source.revision,
            "verified": is_verified,
            **({} if is_verified else {"source": "current_file"}),
            "start": start,
            "end": end,
            "tokenizer": TOKENIZER,
            "lines": rows[:count],
            "truncated": is_cut,
            "next": f"read:{handle}@{offsets[count]}" if is_cut else None,
            **workspace.origin(hit.member),
        }
        return show_text(body) if call.in_lines else body

    return longest_reply(excerpt_with, 1, len(rows), call.budget)


def _row(number: int, start: int, line: bytes) -> Body:
    text, encoding = encode_line(line)
    end = start + len(line)
    return {"line": number, "start": start, "end": end, "text": text, "encoding": encoding}
