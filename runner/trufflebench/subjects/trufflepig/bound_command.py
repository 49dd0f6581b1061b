"""The `trufflepig` of an assisted trial: what an agent typed, as a command line of its arm.

Whatever is not known to change the arm reaches the binary, so a new build's verbs and flags work.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from trufflebench.record.events import Call
from trufflebench.subjects.adapter import AgentCall, RefusedCallError
from trufflebench.subjects.trufflepig.command_line import not_a_flag

WRAPPER = "trufflepig-agent"  # upstream's skills call this, which asks for `--format lines`
USAGE = """\
trufflepig search QUERY   the files that match best. QUERY is plain words, or sym:NAME
trufflepig show HANDLE    a hit's source. Also takes path:FILE:FIRST-LAST, or a reply's `next`
trufflepig more CURSOR    the next page of a search, by its `next`
trufflepig ctx HANDLE     what a hit uses, and what uses it
trufflepig --help         its other verbs, filters and flags"""

_CHANGING_VERBS = re.compile(
    r"index|init|hist-index|session|forget-logs|semantic-check|board|feedback|stop|(.*-)?serve"
)
# Each of these has subcommands of both kinds. Only the listed ones leave the arm as it is.
_READING_SUBCOMMANDS = {"semantic": (["status"], ["worker", "status"]), "system": (["status"],)}
_ARMS_OWN = frozenset(
    """--sem --no-sem --rerank --no-rerank --no-daemon --root --implicit-root --workspace
    --no-workspace --cache --no-cache --history-cache --resolved-history-cache
    --listen""".split()  # noqa: SIM905
)
_VALUED = frozenset(
    """--root --workspace --member --cache --history-cache --resolved-history-cache --listen
    --budget --limit --format --target --side --ignore-revs-file --diagnostics --session
    --client""".split()  # noqa: SIM905
)
_LONG_NAMES = {"-b": "--budget", "-n": "--limit", "-h": "--help", "-V": "--version"}
_FORMATS = {"--json", "--format"}
_PAGED = ("search", "more", "refs", "map")
_FLAG = re.compile(
    r"(?P<name>--[a-z][a-z-]*|-[a-zA-Z])(?:=(?P<value>.*)|(?<=^-[bn])(?P<number>\d+))?"
)


class _Argument(NamedTuple):
    flag: str | None  # None for a word
    value: str | None

    def written(self) -> list[str]:
        if self.flag:
            return [self.flag] if self.value is None else [self.flag, self.value]
        return [not_a_flag(self.value or "")]


def bind(
    typed: Sequence[str],
    arm_argv: Callable[[str, int], list[str]],
    known_flags: frozenset[str],
    budgets: Mapping[str, int],
    allowance: int,
) -> AgentCall:
    """`arm_argv` gives the arm's own command line for a verb and a budget, with the verb last."""
    arguments = list(_arguments(typed[1:]))
    words = [it.value or "" for it in arguments if it.flag is None]
    given = {it.flag: it.value for it in arguments if it.flag}
    verb = words[0] if words else "status"
    if verb == "help" or given.keys() & {"--help", "--version"}:
        verb = "version" if "--version" in given else "help"
        binary = arm_argv("status", allowance)[0]
        return AgentCall([binary, f"--{verb}", "--budget", str(allowance)], verb, None, allowance)
    _check_verb(verb, words[1:])

    default = budgets["search" if verb in _PAGED else "show"]
    binary, *own, _ = arm_argv(verb if verb in budgets else "status", default)
    flags = {it.flag: it.value for it in _arguments(own) if it.flag}
    if "--budget" in given and not (given["--budget"] or "").isdecimal():
        raise RefusedCallError("--budget takes a number of tokens.")
    wanted = given.get("--budget") or flags.get("--budget") or default
    budget = min(int(str(wanted)[:20]), allowance)
    for flag in given.keys() & _ARMS_OWN:
        _check_agrees(flag, given.pop(flag), flags)
    if typed[0] == WRAPPER and "--format" in known_flags and not given.keys() & _FORMATS:
        given["--format"] = "lines"
    if given.keys() & _FORMATS:
        flags = {flag: value for flag, value in flags.items() if flag not in _FORMATS}
    given["--budget"] = str(budget)
    # A flag of a newer build may take the next word as its value, so it keeps its place. The verb
    # that was checked comes before them all.
    unknown = given.keys() - _VALUED - flags.keys()
    flags |= {flag: value for flag, value in given.items() if flag not in unknown}
    rest = [it for it in arguments if it.flag is None or it.flag in unknown]
    if words:
        rest.remove(_Argument(None, verb))
    line = [*(_Argument(*it) for it in flags.items()), _Argument(None, verb), *rest]
    argv = [binary, *(word for it in line for word in it.written())]
    return AgentCall(argv, verb, " ".join(words[1:]).strip() or None, budget)


def is_search(call: Call) -> bool:
    """Whether it asks the index where something is."""
    by_name = call.operation == "show" and (call.argument or "").startswith("sym:")
    return by_name or call.operation in ("search", "refs", "map")


def _arguments(typed: Sequence[str]) -> Iterator[_Argument]:
    remaining = iter(typed)
    for word in remaining:
        if word == "--":
            yield from (_Argument(None, it) for it in remaining)
        elif match := _FLAG.fullmatch(word):
            flag = _LONG_NAMES.get(match["name"], match["name"])
            value = match["number"] or match["value"]
            is_apart = value is None and flag in _VALUED
            yield _Argument(flag, next(remaining, "") if is_apart else value)
        else:
            yield _Argument(None, word)


def _check_verb(verb: str, rest: list[str]) -> None:
    if _CHANGING_VERBS.fullmatch(verb) or rest not in _READING_SUBCOMMANDS.get(verb, [rest]):
        named = " ".join([verb, *rest] if verb in _READING_SUBCOMMANDS else [verb])
        raise RefusedCallError(
            f"`{named}` is not available here, where the index is ready and only read. "
            "Use `search QUERY`, or see --help."
        )


def _check_agrees(flag: str, value: str | None, own: Mapping[str, str | None]) -> None:
    """A flag that asks for what the arm has anyway is no change."""
    is_same = flag in own and value in (own[flag], "." if flag == "--root" else own[flag])
    is_off_anyway = flag in ("--no-sem", "--no-rerank") and flag.replace("no-", "") not in own
    if not (is_same or is_off_anyway):
        raise RefusedCallError(f"{flag} is fixed here. Run the same command without it.")
