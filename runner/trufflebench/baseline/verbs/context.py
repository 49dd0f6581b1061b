"""`ctx`: what a hit uses and what mentions it. Names are matched; nothing is resolved."""

import itertools
import os
import re
from collections.abc import Iterator

from trufflebench.baseline import result_sets
from trufflebench.baseline.arguments import ParsedCall
from trufflebench.baseline.client import Reply
from trufflebench.baseline.errors import CallError
from trufflebench.baseline.index import Index, open_index
from trufflebench.baseline.rankers import RANKERS, Ranker
from trufflebench.baseline.replies import Body, longest_reply
from trufflebench.baseline.result_sets import HANDLE
from trufflebench.baseline.source_files import Region, TextFile, read_unchanged
from trufflebench.baseline.words import identifiers
from trufflebench.baseline.workspace import OpenWorkspace
from trufflebench.support.paths import encode_path
from trufflebench.support.tokens import TOKENIZER

_MOST_EDGES = 100
_MOST_FILES_READ = 100
_MOST_DEFINITIONS = 3  # a name with more, like `new`, says nothing about which one is meant


def context(call: ParsedCall, workspace: OpenWorkspace) -> Reply:
    handle = re.fullmatch(HANDLE, call.argument)
    if handle is None:
        raise CallError("invalid_handle", "pass the `handle` of a hit, which reads SET:N")
    hit = result_sets.load_hit(call, workspace, handle["set"], int(handle["number"]))
    with open_index(call.state_directory, hit.member) as index:
        if index.generation != hit.generation:
            raise CallError("stale_result", "the index has changed; search again")
        source = read_unchanged(index.root, hit.region)
        # The two kinds take turns, so that a small budget holds some of each.
        turns = itertools.zip_longest(
            _uses(index, hit.region, source), _mentions(index, RANKERS[call.ranker], hit.region)
        )
        edges = [edge for turn in turns for edge in turn if edge]

    def context_with(count: int) -> Body:
        return {
            "generation": hit.generation,
            "hit": {
                "handle": call.argument,
                **_endpoint(hit.region),
                "start_line": hit.region.start_line,
                "end_line": hit.region.end_line,
                "provenance": "lexical",
            },
            "relationships": edges[:count],
            "truncated": count < len(edges),
            "tokenizer": TOKENIZER,
            **workspace.origin(hit.member),
        }

    return longest_reply(context_with, 0, min(len(edges), _MOST_EDGES), call.budget)


def _uses(index: Index, hit: Region, source: TextFile) -> Iterator[Body]:
    """From the hit to the regions elsewhere that define one of its identifiers."""
    text = source.content[hit.start : hit.end].decode(errors="replace")
    for name in dict.fromkeys(identifiers(text)):
        definitions = index.definitions_of(name)
        is_own = any(_overlap(hit, definition) for definition in definitions)
        if is_own or not 1 <= len(definitions) <= _MOST_DEFINITIONS:
            continue
        if span := _first_mention(name, hit, source):
            for definition in definitions:
                yield _edge("uses", span, hit, definition, len(definitions))


def _mentions(index: Index, ranker: Ranker, hit: Region) -> Iterator[Body]:
    """To each definition in the hit, from the regions elsewhere that spell its name."""
    for definition in index.regions_of(hit.path):
        if definition.name is None or not _overlap(hit, definition):
            continue
        namesakes = len(index.definitions_of(definition.name))
        for region, source in _regions_to_scan(index, ranker, definition.name):
            if region.name == definition.name:
                continue
            if span := _first_mention(definition.name, region, source):
                yield _edge("mentions", span, region, definition, namesakes)


def _regions_to_scan(index: Index, ranker: Ranker, name: str) -> Iterator[tuple[Region, TextFile]]:
    for best in itertools.islice(ranker.rank(index, name), _MOST_FILES_READ):
        regions = index.regions_of(best.path)
        if not regions:
            continue  # a file newer than the index
        try:
            source = read_unchanged(index.root, regions[0])
        except CallError:
            continue  # one that has changed since, or is not text
        yield from ((region, source) for region in regions)


def _first_mention(name: str, region: Region, source: TextFile) -> tuple[int, int] | None:
    whole_word = re.compile(rb"\b%b\b" % name.encode())
    match = whole_word.search(source.content, region.start, region.end)
    return match.span() if match else None


def _overlap(one: Region, other: Region) -> bool:
    return one.path == other.path and one.start < other.end and other.start < one.end


def _edge(kind: str, span: tuple[int, int], source: Region, target: Region, namesakes: int) -> Body:
    return {
        "kind": kind,
        "resolution": "unique_name" if namesakes == 1 else "ambiguous_name",
        "provenance": "lexical",
        "path": encode_path(os.fsencode(source.path)),
        "start": span[0],
        "end": span[1],
        "source": _endpoint(source),
        "target": _endpoint(target),
    }


def _endpoint(region: Region) -> Body:
    return {
        "path": encode_path(os.fsencode(region.path)),
        "revision": region.revision,
        "start": region.start,
        "end": region.end,
        "name": region.name,
    }
