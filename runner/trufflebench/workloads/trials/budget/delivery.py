"""How much of a command's output reaches the caller, and what the log says of it."""

import base64
import codecs
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from trufflebench.support.tokens import TOKENIZER, Tokenizer

STREAM_CEILING_BYTES = 1 << 20
STOPPED = 124  # the exit code of every call that was refused, ended or withheld


class Finished(NamedTuple):
    """A command that has ended, wherever it ran. If it could not start, `stderr` says why."""

    ending: Literal["exited", "timeout", "output_limit", "not_started"]
    return_code: int | None  # negative for a signal
    stdout: bytes
    stderr: bytes
    seconds: float
    true_sizes: tuple[int, int] | None = None  # of both streams, where more was written than kept


class Delivery(NamedTuple):
    """What the caller gets. The notice comes from the budget, and is not charged."""

    status: str
    exit_code: int
    notice: str | None = None
    stdout: bytes = b""
    stderr: bytes = b""
    tokens: int = 0
    logged: Mapping[str, Any] = {}  # what the log says of the call


class _Stream(NamedTuple):
    name: str
    raw: bytes
    size: int
    text: bytes | None  # None if it is not UTF-8
    tokens: int | None


def deliver(finished: Finished, allowance: int, tokenizer: Tokenizer) -> Delivery:
    """The delivery of at most `allowance` tokens, stdout first."""
    if finished.ending == "not_started":
        reason = finished.stderr.decode(errors="replace")
        notice = f"the command could not start: {reason}"
        return undelivered("command_error", notice, observed_tokens=None, error=reason)
    sizes = finished.true_sizes or (len(finished.stdout), len(finished.stderr))
    killed = finished.ending != "exited"
    streams = [
        _measure(name, raw, size, killed, tokenizer)
        for name, raw, size in zip(
            ("stdout", "stderr"), (finished.stdout, finished.stderr), sizes, strict=True
        )
    ]
    out, err = streams
    if out.text is None or err.text is None:
        names = " and ".join(stream.name for stream in streams if stream.text is None)
        notice = f"the output is withheld, since it is not UTF-8 on {names} and has no token count."
        delivery = Delivery("tokenizer_error", STOPPED, notice)
        return _with_log_fields(finished, streams, delivery, clipped=False)
    stdout, stdout_tokens = tokenizer.clip(out.text, allowance)
    stderr, stderr_tokens = tokenizer.clip(err.text, allowance - stdout_tokens)
    clipped = (stdout, stderr) != (out.text, err.text)
    delivery = _ending(finished, clipped, allowance)._replace(
        stdout=stdout, stderr=stderr, tokens=stdout_tokens + stderr_tokens
    )
    return _with_log_fields(finished, streams, delivery, clipped)


def undelivered(
    status: str, notice: str | None, observed_tokens: int | None, **fields: object
) -> Delivery:
    """For a call that has no output to describe. `fields` go to the log."""
    logged = {
        "complete_delivery": False,
        "output_truncated": False,
        "observed_emitted_tokens": observed_tokens,
        "token_cost_censored": True,
        "elapsed_seconds": 0.0,
    }
    return Delivery(status, STOPPED, notice, logged=logged | fields)


def _measure(name: str, raw: bytes, size: int, killed: bool, tokenizer: Tokenizer) -> _Stream:
    try:
        # A last character that we split ourselves is no fault of the command's.
        text = codecs.utf_8_decode(raw, "strict", not killed and size == len(raw))[0].encode()
    except UnicodeDecodeError:
        return _Stream(name, raw, size, None, None)
    return _Stream(name, raw, size, text, tokenizer.count(text))


def _ending(finished: Finished, clipped: bool, allowance: int) -> Delivery:
    clip = f"the output was clipped to the {allowance} tokens that this call may deliver."
    code = finished.return_code
    if finished.ending == "output_limit":
        stop = f"the command passed the ceiling of {STREAM_CEILING_BYTES} bytes on one stream"
    elif finished.ending == "timeout" or code is None:
        stop = "the command was ended, as the trial's time ran out"
    elif code < 0:
        stop = f"the command was killed by signal {-code}"
        return Delivery("error", 128 - code, f"{stop}, and {clip}" if clipped else f"{stop}.")
    else:
        status = "error" if code else "truncated" if clipped else "ok"
        return Delivery(status, code, clip if clipped else None)
    return Delivery(finished.ending, STOPPED, f"{stop}, and {clip}" if clipped else f"{stop}.")


def _with_log_fields(
    finished: Finished, streams: list[_Stream], delivery: Delivery, clipped: bool
) -> Delivery:
    counts = [stream.tokens for stream in streams]
    whole = finished.ending == "exited" and all(it.size == len(it.raw) for it in streams)
    fields: dict[str, Any] = {
        "complete_delivery": whole and not clipped and delivery.status != "tokenizer_error",
        "output_truncated": clipped,
        "observed_emitted_tokens": None if None in counts else sum(filter(None, counts)),
        "token_cost_censored": None in counts or not whole,
        "tokenizer": TOKENIZER,
        "elapsed_seconds": finished.seconds,
        "return_code": finished.return_code if finished.ending == "exited" else STOPPED,
    }
    for stream, delivered in zip(streams, (delivery.stdout, delivery.stderr), strict=True):
        fields |= {
            f"{stream.name}_b64": base64.b64encode(stream.raw).decode(),
            f"{stream.name}_bytes": stream.size,
            f"{stream.name}_capture_truncated": stream.size > len(stream.raw),
            f"delivered_{stream.name}_bytes": len(delivered),
            f"observed_{stream.name}_tokens": stream.tokens,
        }
    return delivery._replace(logged=fields)
