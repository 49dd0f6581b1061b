"""A run of trials, made from records."""

import hashlib
import json

from benchmarks.made_up_run import CORPUS, make_run
from tests.report.html.pages import edited
from trufflebench.record.journal import Journal
from trufflebench.workloads.trials.events import (
    ASSISTED,
    ORDINARY,
    ToolCall,
    TrialAssigned,
    TrialEnd,
    TrialStart,
)
from trufflebench.workloads.trials.summary import AgentRecord, TrialRow, TrialsSummary

SOURCE = "".join(f"let step_{number} = {number};".ljust(49) + "\n" for number in range(1, 9))
CHAT = AgentRecord(kind="chat", model="solver-1")


def trial(name, task, answer, *, seen=1, lines=4, tokens=100, ready=1, **fields):
    """A name that begins with A is assisted, and one that ends in R is a rerun."""
    assisted = name.startswith("A")
    evidence = {"lines_seen": seen, "lines_total": lines, "line_recall": lines and seen / lines}
    evidence |= dict.fromkeys(("labels_seen", "labels_whole", "labels_total"), 1)
    evidence |= dict.fromkeys(("tokens_to_first_line", "tokens_to_all_lines"))
    budget = {"admitted_attempts": 1, "logged_attempts": 2, "emitted_tool_tokens": tokens}
    defaults = {
        "trial": name,
        "task_id": f"task-{task}",
        "solver_arm": ASSISTED if assisted else ORDINARY,
        "repeat": 1,
        "rerun": int(name.endswith("R")),
        "outcome": "answered" if answer else "no_answer",
        "answer": answer,
        "budget": budget | {"elapsed_through_last_call_seconds": 1.5},
        "evidence": evidence,
        "uptake": {"searches": 1, "ready_searches": ready} if assisted else None,
        **dict.fromkeys(("reason", "model_turns", "model_token_usage")),
    }
    return TrialRow(**defaults | fields)


def paired(tasks=6):
    """Each answer says what it is worth: 1 with ordinary tools, and 3 assisted."""
    return [
        trial(f"{letter}{task:02}", task, f"Task {task} is worth {worth}.", seen=worth)
        for task in range(tasks)
        for letter, worth in (("B", 1), ("A", 3))
    ]


def make_trials(directory, agent=CHAT, **arms):
    tasks = len({row.task_id for rows in arms.values() for row in rows})
    make_run(directory, tasks, list(arms))
    corpus = directory.parent / "corpus"
    (corpus / "src").mkdir(parents=True, exist_ok=True)
    with edited(directory / "manifest.json") as manifest:
        for task in manifest["tasks"]:
            (corpus / task["labels"][0]["path"]).write_text(SOURCE)
            task["prompt"] = f"What happens in {task['id']}?"
            for file in (*task["labels"], *task["snapshot"]["files"]):
                file["sha256"] = hashlib.sha256(SOURCE.encode()).hexdigest()
    digest = hashlib.sha256((directory / "manifest.json").read_bytes()).hexdigest()
    shared = {"workloads": ["trials"], "manifest_sha256": digest}
    with edited(directory / "run.json") as run:
        run |= shared | {"agent": agent.model_dump()}
        run["corpora"][CORPUS]["root"] = str(corpus)
    with edited(directory / "summary.json") as summary:
        summary |= shared
        for name, rows in arms.items():
            repeats = max(row.repeat for row in rows)
            trials = TrialsSummary(
                label=agent.label, agent=agent, seed=0, repeats=repeats, solver_arms={}, trials=rows
            )
            summary["arms"][name] |= {"retrieval": None, "trials": trials.model_dump()}
            _write_events(directory / name, rows)
    return directory


def _write_events(directory, rows):
    (directory / "events.jsonl").unlink()
    journal = Journal(directory)
    for row in rows:
        journal.event(TrialAssigned(**row.model_dump()))
        journal.event(TrialStart(trial=row.trial, instructions="Go.", prompt="?", root="/"))
        journal.event(
            ToolCall(
                **dict.fromkeys(("notice", "observed_tokens", "seconds")),
                **dict.fromkeys(("exit_code", "tokens", "wall_seconds"), 0),
                trial=row.trial,
                command=f"cat {row.trial}.rs",
                status="ok",
                admitted=True,
                stdout="<script>alert(1)</script>\n```\n\x1b[2J\n",
                stderr="",
                complete_delivery=True,
                token_cost_censored=False,
            )
        )
        journal.event(TrialEnd(**row.model_dump()))


def ids_by_trial(run):
    key = json.loads((run / "answer_key.json").read_text())["answers"]
    return {source["trial"]: answer_id for answer_id, source in key.items()}
