"""Paths are bytes, and records are JSON."""

from urllib.parse import quote_from_bytes

KEPT_IN_PATHS = bytes(range(0x21, 0x7F)).translate(None, b"%:@")


def encode_path(path: bytes) -> str:
    return quote_from_bytes(path, safe=KEPT_IN_PATHS)
