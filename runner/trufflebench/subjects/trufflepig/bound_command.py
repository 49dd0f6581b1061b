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
_CHOSEN_BY_AGENT = {*_FORMATS, "--budget", "--limit"}  # of the flags that an arm sets
_PAGED = ("search", "more", "refs", "map")
_FLAG = re.compile(
    r"(?P<name>--[a-z][a-z-]*|-[a-zA-Z])(?:=(?P<value>.*)|(?<=^-[bn])(?P<number>\d+))?"
)


class _Argument(NamedTuple):
    flag: str | None  # None for a word
    value: str | None
    written: list[str]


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
    binary, *of_arm, _ = arm_argv(verb if verb in budgets else "status", default)
    own = list(_arguments(of_arm))
    fixed = {it.flag: it.value for it in own if it.flag and it.flag not in _CHOSEN_BY_AGENT}
    for flag in given.keys() & {*_ARMS_OWN, *fixed}:
        _check_agrees(flag, given.pop(flag), fixed)
    wanted = given.get("--budget", str(default)) or ""
    if not re.fullmatch("[0-9]{1,18}", wanted):
        raise RefusedCallError("--budget takes a number of tokens.")
    budget = min(int(wanted), allowance)
    given["--budget"] = str(budget)
    if typed[0] == WRAPPER and "--format" in known_flags and not given.keys() & _FORMATS:
        given["--format"] = "lines"
    replaced = given.keys() | (_FORMATS if given.keys() & _FORMATS else set())

    argv = [binary, *(word for it in own if it.flag not in replaced for word in it.written)]
    argv += [word for flag, it in given.items() if flag in _VALUED for word in (flag, it or "")]
    # Any other flag keeps its place, since a newer build's may take the next word as its value. The
    # verb that was checked comes before them all.
    rest = [it for it in arguments if it.flag is None or it.flag in given.keys() - _VALUED]
    if words:
        rest.remove(next(it for it in rest if it.flag is None))
    argv.append(not_a_flag(verb))
    argv += [word if it.flag else not_a_flag(word) for it in rest for word in it.written]
    return AgentCall(argv, verb, " ".join(words[1:]).strip() or None, budget)


def is_search(call: Call) -> bool:
    """Whether it asks the index where something is."""
    by_name = call.operation == "show" and (call.argument or "").startswith("sym:")
    return by_name or call.operation in ("search", "refs", "map")


def _arguments(typed: Sequence[str]) -> Iterator[_Argument]:
    remaining = iter(typed)
    for word in remaining:
        if word == "--":
            yield from (_Argument(None, it, [it]) for it in remaining)
        elif match := _FLAG.fullmatch(word):
            flag = _LONG_NAMES.get(match["name"], match["name"])
            value = match["number"] or match["value"]
            apart = [next(remaining, "")] if value is None and flag in _VALUED else []
            yield _Argument(flag, apart[0] if apart else value, [word, *apart])
        else:
            yield _Argument(None, word, [word])


def _check_verb(verb: str, rest: list[str]) -> None:
    if _CHANGING_VERBS.fullmatch(verb) or rest not in _READING_SUBCOMMANDS.get(verb, [rest]):
        named = " ".join([verb, *rest] if verb in _READING_SUBCOMMANDS else [verb])
        raise RefusedCallError(
            f"`{named}` is not available here, where the index is ready and only read. "
            "Use `search QUERY`, or see --help."
        )


def _check_agrees(flag: str, value: str | None, own: Mapping[str, str | None]) -> None:
    """A flag that asks for what the arm has anyway is no change."""
    has_known_value = flag in _ARMS_OWN | _VALUED  # unknown for a flag from the arm's `args`
    means_root = (flag, value) == ("--root", ".")
    is_same = has_known_value and flag in own and (value == own[flag] or means_root)
    is_off_anyway = flag in ("--no-sem", "--no-rerank") and flag.replace("no-", "") not in own
    if not (is_same or is_off_anyway):
        raise RefusedCallError(f"{flag} is fixed here. Run the same command without it.")
