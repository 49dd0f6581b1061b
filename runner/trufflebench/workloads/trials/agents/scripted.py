"""A fixed policy, for the demo: one search for the task's query, then the first three places."""

import re
from collections.abc import Iterator
from shlex import quote

from trufflebench.subjects.trufflepig.replies import Page, json_object
from trufflebench.workloads.trials.agents.interface import Briefing, Ending, Manner
from trufflebench.workloads.trials.agents.secrets import Redactor
from trufflebench.workloads.trials.shell_tool import Door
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
    manner = Manner()
    record = AgentRecord(kind="scripted")
    redactor = Redactor([])

    def check(self) -> None:
        """It needs nothing."""

    def solve(self, briefing: Briefing, door: Door) -> Ending:
        search = _with_trufflepig if briefing.assisted else _with_ripgrep
        read = [
            place
            for place, command in search(briefing.view["query"], door)
            if door.run(command).stdout
        ]
        if not read:
            return Ending("no_answer", "its search found nothing to read")
        return Ending("answered", answer=f"See {', '.join(read)}.")


def _with_trufflepig(query: str, door: Door) -> Iterator[tuple[str, str]]:
    reply = json_object(door.run(f"trufflepig search {quote(query)}").stdout.encode()) or {}
    hits = Page.model_validate(reply).hits if isinstance(reply.get("hits"), list) else []
    for hit in hits[:_READS]:
        if hit and hit.handle:
            path = re.sub(r"^(file://)?/corpus/[^/]+/", "", hit.path or hit.file or hit.uri or "")
            yield f"{path}:{hit.start_line or 1}", f"trufflepig show {quote(hit.handle)}"


def _with_ripgrep(query: str, door: Door) -> Iterator[tuple[str, str]]:
    words = dict.fromkeys(re.findall(r"\w{3,}", query) or [query])
    patterns = " ".join(f"-e {quote(word)}" for word in words)
    ranked = door.run(f"rg -ionF {patterns} | {_RANKING}").stdout
    for line, path in re.findall(r"^\d+ \d+ (\d+) (.+)$", ranked, re.MULTILINE):
        first, last = max(1, int(line) - _LINES_BEFORE), int(line) + _LINES_AFTER
        yield f"{path}:{line}", f"sed -n {first},{last}p -- {quote(path)}"
