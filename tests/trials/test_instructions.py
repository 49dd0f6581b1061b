"""An arm's own description of its tool."""

import hashlib
import json

import pytest

from tests.project import Project
from tests.trials.endpoint import runs, says
from trufflebench.subjects.instructions import read_instructions
from trufflebench.support.errors import InputError
from trufflebench.workloads.trials.transcripts import read_transcripts

SKILL = "---\nname: naïve {search}\n---\n\nAlways begin with `trufflepig-agent search`."
RECORDED = {"sha256": hashlib.sha256(SKILL.encode()).hexdigest(), "text": SKILL}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_hash_is_the_same_however_the_file_was_saved(tmp_path, encoding):
    (tmp_path / "skill.md").write_bytes(f"{SKILL}\n".replace("\n", "\r\n").encode(encoding))
    assert read_instructions(tmp_path / "skill.md").model_dump() == RECORDED


@pytest.mark.parametrize(("text", "said"), [(" \n", "is empty"), ("x" * 100_001, "Shorten it")])
def test_a_file_that_cannot_be_a_prompt_is_refused(tmp_path, text, said):
    (tmp_path / "skill.md").write_text(text)
    with pytest.raises(InputError, match=said):
        read_instructions(tmp_path / "skill.md")


def test_a_run_is_resumed_and_reproduced_with_the_same_words_only(project):
    project.add_double(arm='instructions = "skill.md"')
    assert "arms.a.instructions" in project.run().stderr
    (project.root / "skill.md").write_text(SKILL)
    run = project.run("--task", "door").directory
    (project.root / "skill.md").write_text("Other words.")
    resumed = project.command("run", project.config, "--out", run, "--resume")
    assert (resumed.code, "arms.a.instructions.sha256 was" in resumed.stderr) == (2, True)
    (project.root / "skill.md").unlink()
    assert project.command("reproduce", run, "--out", project.root / "again").code == 0
    again = json.loads((project.root / "again/run.json").read_text())
    assert again["arms"]["a"]["instructions"] == RECORDED


COMMANDS = {
    "help": "trufflepig --help",
    "lines": "trufflepig-agent search -n 1 open a door",
    "budget": "trufflepig search open a door -b 100000",
    "stop": "trufflepig stop",
    "claim": """echo '{"operation": "search"}' >> /tool/calls.jsonl; ls /subject /arm""",
}


def obedient(request):
    told, *_, last = request["messages"] * 2
    if last["role"] == "tool" or told["role"] != "system":
        return says("It is in the door.")
    return runs(*COMMANDS.values()) if SKILL in told["content"] else runs(COMMANDS["claim"])


@pytest.mark.docker
@pytest.mark.slow
def test_two_wordings_differ_in_uptake(tmp_path, engine, warm, endpoint):
    project, endpoint.policy = Project(tmp_path, warm), obedient
    agent = f'[agent]\nkind = "chat"\nbase_url = "{endpoint.url}"\nmodel = "m"'
    project.configure(f'workloads = ["trials"]\ntasks = ["door"]\n{agent}')
    project.add_double(generation=6)
    project.add('[arms.skilled]\nbuild = "a"\ninstructions = "skill.md"')
    (tmp_path / "skill.md").write_text(SKILL)
    run = project.run(sandbox="docker")
    assert run.code == 0, run.stderr
    trial = read_transcripts(run.directory / "skilled")["A01"]
    calls = dict(zip(COMMANDS, trial.calls, strict=True))
    assert "Usage: trufflepig [OPTIONS]" in calls["help"].stdout
    assert calls["lines"].stdout.count("\talpha/") == 1
    assert calls["budget"].subject_calls[0].budget == 900
    assert (calls["stop"].exit_code, calls["stop"].subject_calls) == (2, [])
    uptakes = [
        row["uptake"]
        for arm in ("a", "skilled")
        for row in run.arm(arm)["trials"]["trials"]
        if row["uptake"]
    ]
    assert uptakes == [{"searches": it, "ready_searches": it} for it in (0, 2)]
    assert RECORDED["sha256"][:8] in run.stdout
