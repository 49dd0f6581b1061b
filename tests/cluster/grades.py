"""What must be the same wherever a run's passes ran."""

import json
import re

_MEASURED = re.compile(r"seconds|^resources$|^checks$|^seals$|^hosts$|^warnings$|^index|^times_")
# Handles are random, so a count of tokens varies by a few even on one host. One task needs ~500.
_SIZES = re.compile(r"emitted_tokens|^stdout_bytes$|within_500_tokens")


def grades(summary):
    if isinstance(summary, dict):
        kept = (it for it in summary if not (_MEASURED.search(it) or _SIZES.search(it)))
        return {key: grades(summary[key]) for key in kept}
    return [grades(it) for it in summary] if isinstance(summary, list) else summary


def seals(directory, arm="a", **wanted):
    lines = map(json.loads, (directory / arm / "seals.jsonl").read_text().splitlines())
    return [it for it in lines if wanted.items() <= it.items()]


def hosts_by_snapshot(directory, arms="ab"):
    """Of each pass's last try."""
    last = {
        (it.get("snapshot"), arm, it["workload"], it["round"]): it["host"]
        for arm in arms
        for it in seals(directory, arm, kind="finished")
        if "workload" in it
    }
    names = {place[0] for place in last}
    return {name: {host for place, host in last.items() if place[0] == name} for name in names}
