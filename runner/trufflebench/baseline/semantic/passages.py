"""What the model is given to read. It was trained on prose, so code is reduced to its words."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from trufflebench.baseline.source_files import Region, read_unchanged
from trufflebench.baseline.words import identifier_parts, identifiers


def plain_words(text: str) -> str:
    return " ".join(part for name in identifiers(text) for part in identifier_parts(name))


def passages(root: Path, regions: Iterable[Region]) -> Iterator[str]:
    """For each region its path, its name and its text, in that order: the end may be cut off."""
    for _, of_one_file in groupby(regions, key=lambda region: region.path):
        first, *others = of_one_file
        content = read_unchanged(root, first).content if first.revision else b""
        for region in (first, *others):
            text = content[region.start : region.end].decode(errors="replace")
            yield plain_words(f"{region.path} {region.name or ''} {text}")
