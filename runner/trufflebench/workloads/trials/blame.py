"""Telling the agent's own failures, which count, from the host's, which are missing data."""

import re
import shlex
from collections.abc import Iterable, Iterator

from trufflebench.subjects.registry import DEFAULT_ADAPTER
from trufflebench.support.errors import InputError
from trufflebench.workloads.trials.agents.check import NoCallError
from trufflebench.workloads.trials.agents.interface import Agent, Ending
from trufflebench.workloads.trials.events import LOST

# A command can end its sandbox only by signalling the probe, or by writing to its files.
_ENDS_A_SANDBOX = re.compile(r"(?<![\w-])(p?kill|killall5?|killpg)\b|/proc/")
# These commands cannot kill anything, so `rg kill` is an innocent search.
_SEARCHES = ("rg", "grep", "cat", "head", "tail", "ls", "wc", "sed", DEFAULT_ADAPTER.name)
# An outage can look like either of these.
_SUSPECT = ("timeout", "crashed")


def with_sandbox_lost(ending: Ending, how: str, commands: Iterable[str]) -> Ending:
    is_agents = any(map(_could_end_a_sandbox, commands))
    return ending._replace(outcome="sandbox_lost" if is_agents else "killed", reason=how)


def _could_end_a_sandbox(command: str) -> bool:
    try:
        return any(map(_ENDS_A_SANDBOX.search, _acting_words(command)))
    except ValueError:  # bash has quotes that shlex cannot follow
        return bool(_ENDS_A_SANDBOX.search(command))


def _acting_words(command: str) -> Iterator[str]:
    """All but the plain arguments of searches."""
    words = shlex.shlex(command.replace("\n", ";"), posix=True, punctuation_chars=True)
    words.whitespace_split, words.commenters = True, ""
    is_first, is_search = True, False
    for word in words:
        if word and not word.strip(words.punctuation_chars):  # an operator, such as | or >
            is_first = True
            continue
        if is_first:
            is_first, is_search = False, word in _SEARCHES
        if not is_search or re.search(r"\$\(|`", word):
            yield word


def with_agent_checked(ending: Ending, agent: Agent) -> tuple[Ending, str | None]:
    """A failure is the agent's own only if the agent still works. Also gives why it does not."""
    if ending.outcome not in (*_SUSPECT, *LOST):
        return ending, None
    if ending.outcome == "context_cut":  # retrying would favour the short trials
        return ending, ending.reason
    try:
        agent.check()
    except NoCallError:  # a weak model skips a call now and then, which is no outage
        pass
    except InputError as error:
        if ending.outcome in _SUSPECT:
            reason = f"{ending.reason}, and then the agent failed its check"
            ending = ending._replace(outcome="endpoint_error", reason=reason)
        return ending, str(error)
    return ending, None
