"""What an arm achieved on one task."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


class Miss(NamedTuple):
    file: str
    span: str = ""  # the labelled bytes that were not shown; blank if the file was not even ranked


@dataclass(frozen=True)
class TaskResult:
    values: Mapping[str, float]  # by metric; repeats of a task are averaged into one value
    censored: frozenset[str] = frozenset()  # the values that are only lower bounds
    undefined: frozenset[str] = frozenset()  # the metrics that this task's labels cannot give
    failed: bool = False  # a failure is cheap, and must not pass for thrift
    ranking: list[str | None] | None = None
    misses: frozenset[Miss] | None = None
