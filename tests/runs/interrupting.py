"""Making a finished run look as it did when it had written only some of its lines."""

import json

from tests.project import Outcome


def resume(project, run, *arguments, sandbox="local"):
    options = ("--sandbox", sandbox, "--out", run.directory, "--resume")
    outcome = project.command("run", project.config, *options, *arguments)
    return Outcome(outcome.code, outcome.stdout, outcome.stderr, run.directory)


def cut_after(run, marker, arm="a"):
    """As if the run was killed just after the first event that holds `marker`."""
    folder = run.directory / arm
    lines = {it: lines_of(folder / it) for it in ("events.jsonl", "samples.jsonl")}
    last = next(line for line in lines["events.jsonl"] if marker in line)
    until, left = json.loads(last)["monotonic_ns"], {}
    for name, written in lines.items():
        kept = [it for it in written if json.loads(it)["monotonic_ns"] <= until]
        (folder / name).write_text("".join(kept))
        left[name] = len(kept)
    seals = []
    for seal in lines_of(folder / "seals.jsonl"):
        left = {name: it - json.loads(seal)["lines"][name]["count"] for name, it in left.items()}
        if left["events.jsonl"] <= 0:
            break
        seals.append(seal)
    (folder / "seals.jsonl").write_text("".join(seals))
    (run.directory / "summary.json").unlink(missing_ok=True)


def lines_of(path):
    return path.read_text().splitlines(keepends=True)
