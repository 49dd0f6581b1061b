"""Failures, worded as the protocol has them: `code: text`."""


class CallError(Exception):
    """A call that cannot be answered, for a reason that its caller can act on."""

    def __init__(self, code: str, text: str) -> None:
        super().__init__(f"{code}: {text}")


def describe(error: Exception) -> str:
    if isinstance(error, CallError):
        text = str(error)
    elif isinstance(error, OSError):
        text = f"io_error: {error}"
    else:
        text = f"internal_error: {error!r}"
    return text.encode(errors="replace").decode()  # it may quote an argument that is not UTF-8
