"""The command line: one flat list, with flags before or after the verb."""

from pathlib import Path
from typing import NamedTuple

from trufflebench.baseline.errors import CallError

_USAGE = """\
Usage: PROGRAM --cache DIR [FLAGS] [VERB [ARGUMENT]]

Verbs:
  index            index the root, or one member of a workspace
  status           the index's generation and coverage (the default verb)
  search QUERY     one hit per file; in a workspace, add ws:all, ws:home or in:NAME
  more CURSOR      the next page of a search
  show TARGET      the source of a hit's handle, a read: continuation or path:FILE:A-B
  ctx HANDLE       what a hit uses and what mentions it, judged by names alone
  stop             stop the daemon
  serve            run the daemon in the foreground

Flags:
  --cache DIR      where everything is written
  --root DIR       the corpus, or a workspace's home member (default: the current directory)
  --workspace FILE, --no-workspace
  --member NAME    act on this member alone
  -b, --budget N   the most o200k_base tokens to print (default: 600, or 1500 for show)
  -n, --limit N    the most hits on a page (default: 20)
  --format lines   print search, more and show as lines of text, not as JSON
  --no-daemon      answer in this process
  --json, --no-sem, --no-rerank
                   the defaults
  --help, --version
"""
_LANE_USAGE = """
Search by meaning, with the settings in the file at $TRUFFLEPIG_INFERENCE_CONFIG:
  --sem                      add the regions whose embeddings lie nearest to the query's
  --rerank                   reorder the top hits, token by token
  semantic prepare [--wait]  embed every region of every member, or of --member
  semantic status            whether that has been done
  semantic worker status     whether the model is loaded, and where it runs
  semantic worker stop       the same as stop, since the daemon holds the model
"""

_VERBS_WITH_ARGUMENT = ("search", "more", "show", "ctx")
_BARE_VERBS = ("index", "status", "stop", "serve")
_VALUED_FLAGS = ("--root", "--workspace", "--member", "--cache", "--budget", "--limit", "--format")
_SWITCHES = ("--no-workspace", "--no-daemon", "--json", "--no-sem", "--no-rerank")
_FLAG_VERBS = {"--help": "help", "--version": "version"}
_SHORT_FLAGS = {"-b": "--budget", "-n": "--limit", "-h": "--help"}
_LANE_VERBS = (
    "semantic prepare",
    "semantic status",
    "semantic worker status",
    "semantic worker stop",
)
_LANE_SWITCHES = ("--sem", "--rerank", "--wait")


class ParsedCall(NamedTuple):
    """One parsed command line. Its paths are absolute, with links resolved."""

    ranker: str
    verb: str
    argument: str
    root: Path
    workspace_file: Path | None
    member: str | None
    cache: Path
    budget: int
    limit: int
    in_lines: bool
    no_daemon: bool
    semantic: bool
    rerank: bool
    wait: bool

    @property
    def state_directory(self) -> Path:
        """Each ranker has its own, so that one's daemon never answers for the other."""
        return self.cache / self.ranker


def has_lanes(ranker: str) -> bool:
    """Whether it offers --sem and --rerank. grep stands for what an agent has without a model."""
    return ranker == "bm25"


def usage(ranker: str) -> str:
    return _USAGE + _LANE_USAGE if has_lanes(ranker) else _USAGE


def parse_call(ranker: str, arguments: list[str], working_directory: Path) -> ParsedCall:
    flags, words = _separate(arguments)
    verb, argument = _verb_and_argument(flags, words)
    for name in (verb, *flags):
        if name in _LANE_VERBS + _LANE_SWITCHES and not has_lanes(ranker):
            raise CallError("unsupported_lane", f"this engine is lexical only; leave out {name}")
    for name in ("workspace", "sem", "rerank"):
        if f"--{name}" in flags and f"--no-{name}" in flags:
            raise _invalid(f"--{name} and --no-{name} exclude each other")
    if (format := flags.get("--format", "json")) not in ("json", "lines"):
        raise _invalid(f"--format takes json or lines, not {format}")
    if format == "lines" and "--json" in flags:
        raise _invalid("--json and --format lines exclude each other")
    if "--member" in flags and "--workspace" not in flags:
        raise _invalid("--member needs --workspace")
    if "--cache" not in flags and verb not in _FLAG_VERBS.values():
        raise _invalid("--cache DIR is required")

    def path(flag: str) -> Path:
        return (working_directory / flags.get(flag, ".")).resolve()

    default_budget = "1500" if verb == "show" else "600"
    return ParsedCall(
        ranker=ranker,
        verb="stop" if verb == "semantic worker stop" else verb,
        argument=argument,
        root=path("--root"),
        workspace_file=path("--workspace") if "--workspace" in flags else None,
        member=flags.get("--member"),
        cache=path("--cache"),
        budget=_number("--budget", flags.get("--budget", default_budget), 0, 1_000_000),
        limit=_number("--limit", flags.get("--limit", "20"), 1, 10_000),
        in_lines=format == "lines",
        no_daemon="--no-daemon" in flags,
        semantic="--sem" in flags,
        rerank="--rerank" in flags,
        wait="--wait" in flags,
    )


def _separate(arguments: list[str]) -> tuple[dict[str, str], list[str]]:
    """Flags and words. argparse can mix the two only by mutating a parser that threads share."""
    flags: dict[str, str] = {}
    words: list[str] = []
    remaining = iter(arguments)
    for argument in remaining:
        flag, equals, attached = _SHORT_FLAGS.get(argument, argument).partition("=")
        if argument == "--":
            words.extend(remaining)
        elif not flag.startswith("-"):
            words.append(argument)
        elif flag in _VALUED_FLAGS:
            flags[flag] = attached if equals else next(remaining, "")
            if not flags[flag]:
                raise _invalid(f"{flag} needs a value")
        elif flag in (*_SWITCHES, *_LANE_SWITCHES, *_FLAG_VERBS) and not equals:
            flags[flag] = ""
        else:
            raise _invalid(f"unknown flag {argument}; see --help")
    return flags, words


def _verb_and_argument(flags: dict[str, str], words: list[str]) -> tuple[str, str]:
    for flag, verb in _FLAG_VERBS.items():
        if flag in flags:
            return verb, ""
    verb, *rest = [" ".join(words)] if words[:1] == ["semantic"] else words or ["status"]
    if verb not in _VERBS_WITH_ARGUMENT + _BARE_VERBS + _LANE_VERBS:
        raise CallError("unknown_command", f"{verb}; see --help")
    argument = " ".join(rest).strip()
    if verb in _BARE_VERBS and argument:
        raise _invalid(f"{verb} takes no argument")
    if verb in _VERBS_WITH_ARGUMENT and not argument:
        raise _invalid(f"{verb} needs an argument")
    return verb, argument


def _number(flag: str, text: str, lowest: int, highest: int) -> int:
    if not (text.isdecimal() and lowest <= int(text) <= highest):
        raise _invalid(f"{flag} takes {lowest} to {highest}, not {text}")
    return int(text)


def _invalid(text: str) -> CallError:
    return CallError("invalid_arguments", text)
