"""Kinds of value that several files share."""

import os
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetPydanticSchema,
)
from pydantic_core.core_schema import CoreSchema, with_default_schema

from trufflebench.support.errors import InputError


class Table(BaseModel):
    """A table that a person wrote, where an unknown key is most likely a misspelt one."""

    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", allow_inf_nan=False)


class TableOrText(Table):
    """Its own validator turns the text into a table."""

    model_config = ConfigDict(json_schema_extra={"type": ["object", "string"]})


class OpenTable(BaseModel):
    """A table of someone else's format, which may hold keys that we have no use for."""

    model_config = ConfigDict(strict=True, frozen=True, extra="ignore")


def _check_not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is blank. Fill it in.")
    return text


def _check_characters(text: str) -> str:
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError("holds a NUL or a lone surrogate. Remove that character.")
    return text


def _check_name(name: str) -> str:
    # A name goes into paths and the subject's arguments, where a leading dash would be a flag.
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,63}", name):
        raise ValueError(
            f"{name!r} cannot be a name. Use 1 to 64 letters, digits, '_' and '-', not '-' first."
        )
    return name


def _check_sha256(digest: str) -> str:
    if not re.fullmatch(r"[0-9A-Fa-f]{64}", digest):
        raise ValueError(f"{digest!r} is no SHA-256. Give 64 hex digits, as sha256sum prints them.")
    return digest.lower()


def _check_corpus_path(path: str) -> str:
    if any(part in ("", ".", "..") for part in path.split("/")):
        raise ValueError(
            f"{path!r} is not a plain path inside the corpus. "
            "Write it from the corpus root, as in 'src/net.rs', with no '.', '..' or '//'."
        )
    return path


TextOrBlank = Annotated[str, AfterValidator(_check_characters)]
Text = Annotated[TextOrBlank, AfterValidator(_check_not_blank)]
Name = Annotated[str, AfterValidator(_check_name)]
Sha256 = Annotated[str, AfterValidator(_check_sha256)]
CorpusPath = Annotated[Text, AfterValidator(_check_corpus_path)]


def expand_variables(text: str) -> str:
    """Replace `${VAR}` and `${VAR:-default}`, whose default may name another variable.

    An empty variable counts as unset, and `$${` stands for `${` itself.
    """

    def replace(match: re.Match[str]) -> str:
        if match["name"] is None:
            return "${"
        if value := os.environ.get(match["name"]):
            return value
        if match["default"] is None:
            raise InputError(f"${{{match['name']}}} is not set. Export it, or write out its value.")
        return expand_variables(match["default"])

    variable = r"\$\{(?P<name>\w+)(?::-(?P<default>(?:\$\{[^}]*\}|[^}])*))?\}"
    return re.sub(rf"\$\$\{{|{variable}", replace, text)


def as_written(path: Path | str) -> str:
    """A path as a config must hold it, so that no part of it is taken for a variable."""
    return str(path).replace("${", "$${")


def is_url(text: str) -> bool:
    """Git's `user@host:path` counts too."""
    return re.match(r"[A-Za-z][\w+.-]*://|[\w.-]+@[\w.-]+:", text) is not None


def resolve_path(text: str, written_in: Path) -> Path:
    """The canonical path that `text` means, relative to the file that it is written in."""
    expanded = expand_variables(text)
    if not expanded:  # it would mean the file's own directory
        raise InputError(f"{text} expands to nothing. Export the variable, or write out the path.")
    if is_url(expanded):
        raise InputError("is a URL, but must be a path. Only `source` and `archive` take a URL.")
    # If the file is a link, the path is tried beside the link and then beside its target.
    files = (written_in, Path(os.path.realpath(written_in)))
    meanings = [as_on_disk(file.parent / os.path.expanduser(expanded)) for file in files]
    return Path(os.path.realpath(next(filter(os.path.lexists, meanings), meanings[0])))


def composed(path: str) -> str:
    """The same for two paths that differ only in the Unicode form of their accents."""
    return unicodedata.normalize("NFC", path)


def as_on_disk(path: Path) -> Path:
    """The path with its accents as the disk spells them. macOS stores `é` as `e` and a mark."""
    if str(path).isascii() or os.path.lexists(path):
        return path
    parent, name = as_on_disk(path.parent), composed(path.name)
    with suppress(OSError):
        alike = [it for it in os.listdir(parent) if composed(it) == name]
        if len(alike) == 1:
            return parent / alike[0]
    return parent / path.name


Seconds = Annotated[float, Field(gt=0, le=7 * 24 * 3600)]


def check_kind(
    table: Table, companions: dict[str, tuple[str, ...]], optional: Sequence[str] = ()
) -> None:
    """Require exactly one of the keys of `companions`, with the keys that it needs and no other."""
    kinds = [kind for kind in companions if getattr(table, kind) is not None]
    if len(kinds) != 1:
        raise ValueError(f"needs exactly one of: {', '.join(companions)}.")
    [kind] = kinds
    for key in companions[kind]:
        if getattr(table, key) is None:
            raise ValueError(f"{kind} needs {key}. Add it.")
    for key in sorted(table.model_fields_set - {kind, *companions[kind], *optional}):
        raise ValueError(f"{key} has no meaning beside {kind}. Remove it.")


Count = Annotated[int, Field(ge=0, lt=2**53)]

_Value = TypeVar("_Value")


def _or_none(source: Any, schema_of: GetCoreSchemaHandler) -> CoreSchema:
    return with_default_schema(schema_of(source), default=None, on_error="default")


Maybe = Annotated[_Value | None, GetPydanticSchema(_or_none)]  # a malformed value is None
