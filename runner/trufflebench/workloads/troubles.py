"""The wording of a warning about some of an arm's tasks or trials."""


def some_of(count: int, total: int, what: str, first: str, reason: str | None) -> str:
    """As in `2 of 9 tasks had a show fail (first: t4: timeout)`."""
    return f"{count} of {total} {what} (first: {first}{f': {reason}' if reason else ''})"
