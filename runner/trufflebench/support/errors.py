"""The ways in which trufflebench gives up. Any other exception is a bug."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_MOST_PROBLEMS = 100
_MOST_ALIKE = 3


class InputError(Exception):
    """Bad input or an unfit host. Each problem names its cause and its fix."""

    def __init__(self, *problems: str) -> None:
        if (more := len(problems) - _MOST_PROBLEMS) > 1:
            problems = (*problems[:_MOST_PROBLEMS], f"and {more:,} more. Mend those above first.")
        super().__init__("\n".join(problems))
        self.problems = problems


class ArmError(Exception):
    """An arm could not run. The run records why, and goes on with the next arm."""


class VoidArmError(ArmError):
    """An arm ran, but was not what it claims to be."""


class SpoiltPassError(ArmError):
    """The host disturbed a pass in a way that only running all of it again can mend."""


class Problems:
    """Collects what is wrong with the input, so that all of it is reported at once."""

    def __init__(self) -> None:
        self.found: list[str] = []
        self._fields: dict[tuple[Path, str, str], dict[str, None]] = {}  # by file, key and message

    def add(self, file: Path, field: str, message: str) -> None:
        self.found.append(f"{file}: {field}: {message}" if field else f"{file}: {message}")
        if field:
            key = field.rpartition(".")[2].partition("[")[0]
            self._fields.setdefault((file, key, message), {})[field] = None

    @contextmanager
    def blaming(self, file: Path, field: str) -> Iterator[None]:
        """Note an InputError of the block as this field's, and carry on after the block."""
        try:
            yield
        except InputError as error:
            for problem in error.problems:
                self.add(file, field, problem)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Like `blaming`, for errors that name their own place."""
        try:
            yield
        except InputError as error:
            self.found += error.problems

    def as_error(self) -> InputError:
        """Many entries with the same fault make one message."""
        joined: dict[str, str] = {}
        for (file, _, message), fields in self._fields.items():
            if len(fields) > _MOST_ALIKE:
                one = f"{file}: {next(iter(fields))} and {len(fields) - 1:,} more: {message}"
                joined |= {f"{file}: {field}: {message}": one for field in fields}
        return InputError(*dict.fromkeys(joined.get(it, it) for it in self.found))

    def raise_if_any(self) -> None:
        if self.found:
            raise self.as_error()
