"""A fixed policy, for the demo: one search for the task's query, then the first three places."""

import re
from collections.abc import Iterator
from shlex import quote

from trufflebench.scoring.replies import Page
from trufflebench.support.paths import encode_path
from trufflebench.workloads.trials.agents.interface import (
    Assistance,
    Briefing,
    Ending,
    Phrasing,
    Tool,
)
from trufflebench.workloads.trials.agents.secrets import Redactor
from trufflebench.workloads.trials.summary import AgentRecord

_READS = 3
_LINES_BEFORE, _LINES_AFTER = 15, 45
# From rg's `FILE:LINE:WORD`: each file's count of distinct words, and its line with the most.
_RANKING = (
    "awk -F: '{w = tolower($3)} !inFile[$1, w]++ {words[$1]++} "
    "!inLine[$1, $2, w]++ && ++n[$1, $2] > most[$1] {most[$1] = n[$1, $2]; line[$1] = $2} "
    "END {for (f in words) print words[f], most[f], line[f], f}' "
    f"| sort -k1,1nr -k2,2nr -k4 | head -n {_READS}"
)


class ScriptedAgent:
    phrasing = Phrasing()
    record = AgentRecord(kind="scripted")
    redactor = Redactor([])

    def check(self) -> None:
        """It needs nothing."""

    def solve(self, briefing: Briefing, tool: Tool) -> Ending:
        query, assistance = briefing.view["query"], briefing.assistance
        places = (
            _with_subject(query, tool, assistance) if assistance else _with_ripgrep(query, tool)
        )
        read = [place for place, command in places if tool.run(command).stdout]
        if not read:
            return Ending("no_answer", "its search found nothing to read")
        return Ending("answered", answer=f"See {', '.join(read)}.")


def _with_subject(query: str, tool: Tool, subject: Assistance) -> Iterator[tuple[str, str]]:
    ran = tool.run(f"{subject.name} search {quote(query)}")
    for search in ran.subject_calls:
        # Of the reply, it may use only what was delivered.
        page = subject.parser(search.model_copy(update={"stdout": ran.stdout.encode()}))
        for hit in page.hits[:_READS] if isinstance(page, Page) else ():
            if hit.handle and hit.location:
                place = f"{encode_path(hit.location.path)}:{hit.lines[0] if hit.lines else 1}"
                yield place, f"{subject.name} show {quote(hit.handle)}"


def _with_ripgrep(query: str, tool: Tool) -> Iterator[tuple[str, str]]:
    words = dict.fromkeys(re.findall(r"\w{3,}", query) or [query])
    patterns = " ".join(f"-e {quote(word)}" for word in words)
    ranked = tool.run(f"rg -ionF {patterns} | {_RANKING}").stdout
    for line, path in re.findall(r"^\d+ \d+ (\d+) (.+)$", ranked, re.MULTILINE):
        first, last = max(1, int(line) - _LINES_BEFORE), int(line) + _LINES_AFTER
        yield f"{path}:{line}", f"sed -n {first},{last}p -- {quote(path)}"
