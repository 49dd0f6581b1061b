"""The rows that a workload declares for the table of figures, and how a figure is written."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Generic, NamedTuple, TypeVar

from trufflebench.support.sizes import MIB

NO_FIGURE = "-"

Part = TypeVar("Part")  # what a row reads: usually a workload's part of an arm's summary


def fixed(value: float | None, digits: int = 0, symbol: str = "") -> str:
    return NO_FIGURE if value is None else f"{value:,.{digits}f} {symbol}".rstrip()


def share(part: int | None, whole: int | None) -> str:
    return NO_FIGURE if part is None else f"{part} of {whole}"


class Unit(NamedTuple):
    name: str  # on a chart's axis
    symbol: str = ""
    scale: float = 1  # from the unit that is stored
    digits: int = 0

    def scaled(self, value: float | None) -> float | None:
        return None if value is None else value * self.scale

    def text(self, value: float | None) -> str:
        return fixed(self.scaled(value), self.digits, self.symbol)


MILLISECONDS = Unit("milliseconds", "ms", 1000, 1)
MEBIBYTES = Unit("MiB", "MiB", 1 / MIB)


@dataclass(frozen=True)
class Row(Generic[Part]):
    title: str
    text: Callable[[Part], str]
    is_headline: bool = False  # then comparisons show it too, and not only the run's own table
    is_rare: bool = False  # then it is shown only if an arm counts more than 0


@dataclass(frozen=True)
class Cost(Generic[Part]):
    """A row whose number is not tested, but is in `compare --json` and can be bisected by."""

    is_headline: ClassVar = True
    is_rare: ClassVar = False

    key: str
    title: str
    unit: Unit
    read: Callable[[Part], float | None]
    group: str | None = None  # the report charts these, and quotes one of each group
    is_stand_in: bool = False  # then only if no other of its group is known
    is_mean_of_tasks: bool = False  # then it is unknown if a comparison leaves a task out
    describe: Callable[[Part], str] | None = None  # for a cell that says more than the number

    def text(self, part: Part) -> str:
        return self.describe(part) if self.describe else self.unit.text(self.read(part))
