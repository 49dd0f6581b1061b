"""How trufflepig's replies spell paths and source lines, which are bytes, inside JSON."""

from urllib.parse import quote_from_bytes, unquote_to_bytes

from trufflebench.support.paths import KEPT_IN_PATHS

_KEPT_IN_URIS = KEPT_IN_PATHS.translate(None, b"?#")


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


def decode_line(text: str, encoding: str) -> bytes | None:
    """The bytes that a row of `show` spells, or None if trufflepig never writes that text."""
    try:
        if encoding != "byte-escaped":
            return text.encode() if encoding == "utf8" else None
        line = unquote_to_bytes(text.replace("%", "%25").replace("\\x", "%"))
    except UnicodeEncodeError:
        return None
    return line if _escape_bytes(line) == text else None


def _escape_bytes(line: bytes) -> str:
    return "".join(
        chr(byte) if 0x20 <= byte <= 0x7E and byte != ord("\\") else f"\\x{byte:02x}"
        for byte in line
    )
