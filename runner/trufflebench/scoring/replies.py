"""What a call gave, in terms that hold for any tool. An adapter's parser makes these."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from trufflebench.record.events import Call
from trufflebench.support.paths import encode_path
from trufflebench.tasks.task import Label, Span


class Location(NamedTuple):
    corpus: str
    path: bytes

    @property
    def spelt(self) -> str:
        return f"{self.corpus}/{encode_path(self.path)}"


def location_of(label: Label) -> Location:
    return Location(label.corpus, label.path.encode())


@dataclass(frozen=True)
class Readiness:
    """Whether a reply came from the arm as it is configured. Only an adapter decides that."""

    problem: str | None = None  # None for a page from every corpus, with every lane
    fallback: str | None = None  # what the subject left out of a page that it gave anyway
    timed_out_corpora: Sequence[str] = ()  # the page lacks their hits, which is a miss
    is_loading: bool = False  # whether waiting may end the problem
    ran_out_of_time: bool = False  # by the runner's limit or by the subject's own
    was_refused: bool = False  # whether the fallback came from too many searches at once
    declined_by: Sequence[str] = ()  # the fixed rules by which a lane left the query alone


@dataclass(frozen=True)
class Hit:
    location: Location | None = None  # None if it names no file of a corpus
    handle: str | None = None  # what to ask for to be shown its source
    lines: tuple[int, int] | None = None  # the first and the last
    span: Span | None = None
    revision: str | None = None  # the tool's own name for the file's content

    @property
    def has_lines(self) -> bool:
        """Whether it names a part of its file, by lines or by bytes."""
        return bool(self.lines or self.span)


@dataclass(frozen=True)
class Page:
    hits: Sequence[Hit]
    next: str | None
    readiness: Readiness
    is_truncated: bool = False
    remark: str | None = None  # why an empty page may be a failure in disguise


class SourceLine(NamedTuple):
    start: int
    end: int
    content: bytes
    number: int | None


class NumberedLine(NamedTuple):
    """A line that came with no offsets. An excerpt's first and last may be only part of one."""

    number: int
    readings: tuple[bytes, ...]  # what its text may stand for, without the LF


@dataclass(frozen=True)
class Excerpt:
    """Source that a tool showed."""

    location: Location | None  # None unless the reply vouches for its file
    lines: Sequence[SourceLine]
    next: str | None = None
    revision: str | None = None
    handle: str | None = None
    absent_fields: Sequence[str] = ()  # those that would have proven its corpus
    numbered: Sequence[NumberedLine] = ()  # in place of `lines`


@dataclass(frozen=True)
class Relations:
    """What a hit uses, and what uses it."""

    location: Location | None
    revision: str | None
    is_whole: bool


@dataclass(frozen=True)
class Failure:
    status: str  # such as `timeout` or `crashed`, or the tool's own word
    cause: str
    readiness: Readiness
    has_no_text: bool = False  # a `show` of a binary or huge file, which was found by its name


Reply = Page | Excerpt | Relations | Failure
Parser = Callable[[Call], Reply]


@dataclass(frozen=True)
class Exchange:
    """A call with its reply, which is parsed at most once."""

    call: Call
    parser: Parser

    @cached_property
    def reply(self) -> Reply:
        return self.parser(self.call)

    @property
    def page(self) -> Page | None:
        return self.reply if isinstance(self.reply, Page) else None

    @property
    def is_answer(self) -> bool:
        """Whether it is a page, and not an empty one from a search that gave up."""
        return self.page is not None and bool(
            self.page.hits or not self.readiness.timed_out_corpora
        )

    @property
    def gave_up(self) -> bool:
        """Whether it ran out of time before it had searched all that it was asked to."""
        readiness = self.readiness
        return readiness.ran_out_of_time and (
            self.page is None or bool(readiness.timed_out_corpora)
        )

    @property
    def readiness(self) -> Readiness:
        return self.reply.readiness if isinstance(self.reply, Page | Failure) else Readiness()
