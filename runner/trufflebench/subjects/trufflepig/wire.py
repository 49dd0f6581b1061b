"""How trufflepig's replies spell paths and source lines, which are bytes, inside JSON."""

from urllib.parse import quote_from_bytes, unquote_to_bytes

_PRINTABLE = bytes(range(0x21, 0x7F))
_KEPT_IN_PATHS = _PRINTABLE.translate(None, b"%:@")
_KEPT_IN_URIS = _KEPT_IN_PATHS.translate(None, b"?#")


def encode_path(path: bytes) -> str:
    return quote_from_bytes(path, safe=_KEPT_IN_PATHS)


def encode_uri(absolute_path: bytes) -> str:
    return "file://" + quote_from_bytes(absolute_path, safe=_KEPT_IN_URIS)


def decode_path(text: str) -> bytes | None:
    """The bytes of an encoded path or `file:` URI, or None if it names nothing on this host."""
    if text.startswith("file://"):
        host, slash, rest = text.removeprefix("file://").partition("/")
        if host not in ("", "localhost"):
            return None
        text = slash + rest
    else:
        text = text.removeprefix("file:")
    try:
        return unquote_to_bytes(text) or None
    except UnicodeEncodeError:  # JSON can carry a lone surrogate
        return None


def encode_line(line: bytes) -> tuple[str, str]:
    """The `text` and `encoding` of a row of `show`."""
    try:
        return line.decode(), "utf8"
    except UnicodeDecodeError:
        return _escape_bytes(line), "byte-escaped"


def line_matches(text: str, encoding: str, source: bytes) -> bool:
    """Whether a row of `show` spells exactly these bytes."""
    if encoding == "byte-escaped":
        return text == _escape_bytes(source)
    return (text, encoding) == encode_line(source)


def _escape_bytes(line: bytes) -> str:
    return "".join(
        chr(byte) if 0x20 <= byte <= 0x7E and byte != ord("\\") else f"\\x{byte:02x}"
        for byte in line
    )
