"""Printing one JSON object, or a text, within a budget of tokens, its final newline included."""

import contextlib
import functools
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from trufflebench.baseline.arguments import ParsedCall, usage
from trufflebench.baseline.client import Reply
from trufflebench.baseline.errors import CallError, describe
from trufflebench.support.tokens import VOCABULARY_FILE, VOCABULARY_VARIABLE, Tokenizer

Body = Mapping[str, object]

_LONGEST_TOKEN_BYTES = 128


def about_reply(call: ParsedCall) -> Reply:
    """For --help and --version: plain text, outside any budget."""
    title = f"trufflebench baseline ({call.ranker})\n"
    text = f"{title}\n{usage(call.ranker)}" if call.verb == "help" else title
    return 0, text.encode(), b""


def whole_reply(body: Body, budget: int) -> Reply:
    return longest_reply(lambda _: body, 0, 0, budget)


def longest_reply(
    body_with: Callable[[int], Body | str], fewest: int, most: int, budget: int
) -> Reply:
    """The reply with as many items (hits, rows or edges) as the budget holds."""
    # The whole reply is tried first: with no continuation, it can be shorter than a cut one.
    whole = _encode(body_with(most))
    if _fits(whole, budget):
        return 0, whole, b""
    longest = None
    low, high = fewest, most - 1
    while low <= high:
        count = (low + high) // 2
        output = _encode(body_with(count))
        if _fits(output, budget):
            longest, low = output, count + 1
        else:
            high = count - 1
    if longest is None:
        raise CallError("budget_too_small", f"no reply fits {budget} tokens; raise --budget")
    return 0, longest, b""


def error_reply(error: Exception, call: ParsedCall | None) -> Reply:
    """Stderr always has the real message; stdout has as much as the budget allows."""
    message = describe(error)
    stdout = _encode({"error": message})
    if call is not None:
        choices = (stdout, _encode({"error": "budget_too_small"}))
        # With no tokenizer to count by, an error over its budget is better than none.
        with contextlib.suppress(CallError):
            stdout = next((choice for choice in choices if _fits(choice, call.budget)), b"")
    return 2, stdout, f"{message}\n".encode()


@functools.cache
def load_tokenizer() -> Tokenizer:
    directory = Path(os.environ.get(VOCABULARY_VARIABLE, ""))
    # Checked here because tiktoken would try to download what it does not find.
    if not os.path.isfile(directory / VOCABULARY_FILE):
        text = f"set {VOCABULARY_VARIABLE} to a directory that holds the o200k_base vocabulary"
        raise CallError("tokenizer_unavailable", text)
    try:
        return Tokenizer(directory)
    except (ImportError, OSError) as error:
        raise CallError("tokenizer_unavailable", str(error)) from error


def _encode(body: Body | str) -> bytes:
    if isinstance(body, str):
        return body.encode()
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"


def _fits(output: bytes, budget: int) -> bool:
    # Both bounds are exact, and most control replies need no tokenizer thanks to the first.
    if len(output) <= budget:
        return True
    if len(output) > budget * _LONGEST_TOKEN_BYTES:
        return False
    tokens = load_tokenizer().count(output)
    return tokens is not None and tokens <= budget
