"""Reading TOML and JSON into models, with errors that name the file, the field and the fix."""

import copy
import difflib
import functools
import json
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, SchemaValidator

from trufflebench.support import saved
from trufflebench.support.errors import InputError, Problems
from trufflebench.support.saved import parse_json as parse_json
from trufflebench.support.saved import read_bytes as read_bytes

Model = TypeVar("Model", bound=BaseModel)
_Location = Sequence[str | int]

MOST_TOML_BYTES = 8 << 20
MOST_EXPLAINED_FAULTS = 50
_MOST_TOML_VALUES = 250_000
_MOST_VALUES_CHECKED_WHOLE = 20_000

# tomllib's time and memory grow with the square of a dotted key's length.
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+"""
_TOO_DEEP_KEY = rf"(?m)(?:^|[{{,])[ \t\[]*+(?:{_KEY_PART}){{{saved.MOST_LEVELS}}}"


def parse_toml(path: Path, content: bytes) -> Any:
    saved.check_size(path, len(content), MOST_TOML_BYTES)
    saved.check_values(path, content, _MOST_TOML_VALUES)
    text = saved.decode(path, content)
    if re.search(_TOO_DEEP_KEY, text):
        raise saved.too_deep(path)
    try:
        data = tomllib.loads(text)
    except RecursionError as error:
        raise saved.too_deep(path) from error
    except ValueError as error:
        raise InputError(f"{path}: is not valid TOML: {error}. Correct it there.") from error
    saved.check_shape(path, data)
    return data


def validate(model: type[Model], data: Any, path: Path) -> Model:
    problems = Problems()
    valid = salvage(model, data, path, problems)
    if valid is None or problems.found:
        raise problems.as_error()
    return valid


def salvage(
    model: type[Model], data: Any, path: Path, problems: Problems, stand_ins: Mapping[str, Any] = {}
) -> Model | None:
    """Note every fault in `data`, and return what is valid without the faulty entries.

    Later checks then run on the rest, so that one mistake does not hide the others. A required
    key cannot be left out: if it is faulty, its value in `stand_ins` takes its place.
    """
    if _is_large(data):  # listing every fault of a large file could take gigabytes
        return _valid_or_first_faults(model, data, path, problems)
    remaining = data
    while True:
        try:
            return model.model_validate(remaining)
        except ValidationError as error:
            faults = error.errors(include_url=False)
        if remaining is data:  # later rounds would only report the entries that were removed
            for fault in _without_duplicates(model, faults[:MOST_EXPLAINED_FAULTS]):
                problems.add(path, field_name(fault["loc"]), _explain(model, fault))
            if (more := len(faults) - MOST_EXPLAINED_FAULTS) > 0:
                problems.add(path, "", f"has {more:,} more faults. Mend those above first.")
                return None
            remaining = copy.deepcopy(data)
        if replaced := {fault["loc"][0] for fault in faults if fault["loc"]} & stand_ins.keys():
            remaining |= {key: stand_ins[key] for key in stand_ins if key in replaced}
            continue
        # Backwards, so that removing a list's entry does not move the next one to remove.
        entries = dict.fromkeys(_faulty_entry(fault) for fault in reversed(faults))
        if not any([_remove(remaining, entry) for entry in entries]):  # noqa: C419 - remove all
            return None


def _is_large(data: Any) -> bool:
    waiting, values = [data], 0
    while waiting and values <= _MOST_VALUES_CHECKED_WHOLE:
        if isinstance(part := waiting.pop(), dict | list):
            values += len(part)
            waiting += part.values() if isinstance(part, dict) else part
    return values > _MOST_VALUES_CHECKED_WHOLE


def _valid_or_first_faults(
    model: type[Model], data: Any, path: Path, problems: Problems
) -> Model | None:
    try:
        valid: Model = _failing_fast(model).validate_python(data)
    except ValidationError as error:
        faults = error.errors(include_url=False)[:MOST_EXPLAINED_FAULTS]
        for fault in _without_duplicates(model, faults):
            problems.add(path, field_name(fault["loc"]), _explain(model, fault))
        problems.add(path, "", "may have more faults, but is too large to list them all.")
        return None
    return valid


@functools.cache
def _failing_fast(model: type[BaseModel]) -> SchemaValidator:
    """The model's validator, but each list and table stops at its first faulty entry."""

    def changed(schema: Any) -> Any:
        if isinstance(schema, list):
            return list(map(changed, schema))
        if not isinstance(schema, dict):
            return schema
        flag = {"fail_fast": True} if schema.get("type") in ("list", "dict") else {}
        return {key: changed(it) for key, it in schema.items()} | flag

    return SchemaValidator(changed(model.__pydantic_core_schema__), _use_prebuilt=False)


def field_name(location: _Location) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
    return "".join(parts).removeprefix(".").removesuffix(".[key]")


def suggest(wrong: str, known: Iterable[str]) -> str:
    """The fix for a name that is not among the known ones."""
    names = list(known)
    if meant := closest(wrong, names):
        return f"Did you mean {meant!r}?"
    listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    return f"Use one of: {listed}." if names else "None is defined yet."


def closest(written: str, known: Iterable[str]) -> str | None:
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(written.lower(), by_lower_case, n=1)
    return by_lower_case[close[0]] if close else None


def quoted(value: object) -> str:
    """A value for a message, unless it holds a URL, which may hold a password."""
    return "a value with a URL" if "://" in repr(value) else f"{value!r:.80}"


def in_one_line(query: str) -> str:
    """For people to read. A query may be a whole issue, which the manifest keeps."""
    line = re.sub(r"\s*[\r\n]\s*", " ", query.strip())
    return line if len(line) <= 240 else f"{line[:200]}... ({len(query):,} characters)"


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _without_duplicates(model: type[BaseModel], faults: list[ErrorDetails]) -> list[ErrorDetails]:
    """A misspelt key is one mistake, although it also leaves the right key missing."""
    unknown = (fault["loc"] for fault in faults if fault["type"] == "extra_forbidden")
    meant = {(*parent, closest(str(key), _keys_at(model, parent))) for *parent, key in unknown}
    return [fault for fault in faults if fault["type"] != "missing" or fault["loc"] not in meant]


def _explain(model: type[BaseModel], fault: ErrorDetails) -> str:
    match fault["type"]:
        case "missing":
            return "is missing. Add it."
        case "extra_forbidden":
            *parent, key = fault["loc"]
            if key in model.model_fields:  # TOML gives each key to the last [table] above it
                return "belongs at the top level. Move it above the first table."
            return f"is not a known key. {suggest(str(key), _keys_at(model, parent))}"
        case "value_error":
            return fault["msg"].removeprefix("Value error, ")
        case "too_short":
            return "is empty. Add at least one entry."
        case "too_long":
            return f"has more than {fault['ctx']['max_length']} entries. Remove some."
        case "model_type" | "dict_type":
            expected = "should be a table of keys and values"
        case _:
            expected = fault["msg"].removeprefix("Input ")
    return f"{expected}, not {quoted(fault['input'])}."


def _keys_at(model: type[BaseModel], location: _Location) -> list[str]:
    in_collection = False
    for part in location:
        if in_collection:  # this part is an entry's name or index
            in_collection = False
            continue
        annotation = model.model_fields[str(part)].annotation
        in_collection = getattr(annotation, "__origin__", None) in (dict, list)
        model = next(
            inner
            for inner in (annotation, *get_args(annotation))
            if isinstance(inner, type) and issubclass(inner, BaseModel)
        )
    return list(model.model_fields)


def _faulty_entry(fault: ErrorDetails) -> tuple[str | int, ...]:
    """What to remove: an unknown key itself, or else the whole task, arm or corpus at fault."""
    return fault["loc"] if fault["type"] == "extra_forbidden" else fault["loc"][:2]


def _remove(data: Any, location: _Location) -> bool:
    if not location:
        return False
    try:
        for part in location[:-1]:
            data = data[part]
        del data[location[-1]]
    except (LookupError, TypeError):
        return False
    return True


def map_strings(change: Callable[[str], str], data: Any) -> Any:
    """Parsed JSON with each string value changed. Keys stay as they are."""
    if isinstance(data, dict):
        return {key: map_strings(change, value) for key, value in data.items()}
    if isinstance(data, list):
        return [map_strings(change, value) for value in data]
    return change(data) if isinstance(data, str) else data


def json_object(stdout: bytes) -> dict[str, Any] | None:
    try:
        body = json.loads(stdout.decode())
    except (ValueError, RecursionError):
        return None
    return body if isinstance(body, dict) else None
