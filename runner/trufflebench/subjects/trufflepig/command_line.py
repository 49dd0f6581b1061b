"""The arguments of each call, in the dialect that a binary's own help reveals."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from trufflebench.record.run import ReplyFormat, Scope
from trufflebench.subjects.trufflepig.options import Lanes


def flags_in(help_text: bytes) -> frozenset[str]:
    return frozenset(flag.decode() for flag in re.findall(rb"--[a-z][a-z-]*", help_text))


def flags_needed(lanes: Lanes, format: ReplyFormat) -> list[str]:
    # A build with --sem but no --no-sem predates lane statuses, so its lane could not be proven.
    return [
        *("--workspace", "--member", "--no-daemon"),
        *(("--sem", "--no-sem") if lanes.semantic else ()),
        *(("--rerank",) if lanes.rerank else ()),
        *(("--format",) if format != "json" else ()),
    ]


def scoped_query(query: str, scope: Scope) -> str:
    return f"{query} ws:all" if scope == "all" else query


def words(verb: str, argument: str | None) -> list[str]:
    """The verb and its argument, which end every command line."""
    return [*verb.split(), *(() if argument is None else (not_a_flag(argument),))]


@dataclass(frozen=True)
class CommandLine:
    binary: str
    workspace: str
    cache: str
    roots: Mapping[str, str]
    flags: frozenset[str]
    hit_limit: int | None

    def argv(
        self,
        verb: str,
        argument: str | None,
        *,
        corpus: str,
        budget: int,
        lanes: Lanes,
        only_member: bool,
        options: tuple[str, ...] = (),
        format: ReplyFormat = "json",
    ) -> list[str]:
        return [
            self.binary,
            *("--workspace", self.workspace, "--root", self.roots[corpus]),
            *("--cache", self.cache),
            *(("--json",) if format == "json" else ("--format", format)),
            *("--budget", str(budget)),
            *(("--limit", str(self.hit_limit)) if self.hit_limit else ()),
            *(("--member", corpus) if only_member else ()),
            *self._switch("sem", lanes.semantic),
            *self._switch("rerank", lanes.rerank),
            *options,
            *words(verb, argument),
        ]

    def _switch(self, lane: str, wanted: bool) -> list[str]:
        flag = f"--{lane}" if wanted else f"--no-{lane}"
        return [flag] if flag in self.flags else []


def not_a_flag(argument: str) -> str:
    """A leading space keeps an argument from being read as a flag, and trufflepig trims it.

    `--` would not work, because trufflepig drops it when it passes arguments to its daemons.
    """
    return f" {argument}" if argument.startswith("-") else argument
