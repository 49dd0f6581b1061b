"""One thing that `clean` found."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Kind = Literal[
    "leftovers", "indexes", "snapshots", "exports", "downloads", "models", "binaries", "images"
]

CACHE_IN_USE = "a live command is using the cache"
LIVE = "its run is live"


@dataclass
class Removable:
    kind: Kind
    type: Literal["container", "directory", "file", "image"]
    name: str
    size_bytes: int | None  # null for a container, and for what cannot be read
    kept_because: str | None
    remove: Callable[[], object]
    removed: bool = False
    error: str | None = None
