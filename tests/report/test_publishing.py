"""The warnings here come from the code that words them, so a new wording cannot slip through."""

import subprocess

import pytest

from tests.answers.trial_runs import ids_by_trial, make_trials, paired, trial
from tests.compare.conftest import command  # noqa: F401 - a fixture
from tests.grading.test_gpu_usage import sample, summarize
from tests.report.html.pages import edited
from trufflebench.record.gpu import GpuIdle, GpuProcess
from trufflebench.report.comparison_markdown import fenced
from trufflebench.report.publishing import published, published_command
from trufflebench.runs.grading import _sharing_warning
from trufflebench.telemetry.card_proofs import other_processes_warning
from trufflebench.telemetry.presence import live_runs, present


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("cannot open '/u/a b/x.rs': no", "cannot open '~/x.rs': no"),
        ("in /u/a b.", "in ~."),
        ("file:///u/a%20b/x.rs", "file://~/x.rs"),
        ("PATH=/home/j.doe/bin:/data/home/eve/bin", "PATH=~someone/bin:~someone/bin"),
        ("\x1b[1m/Users/eve\\n/home/eve", "\x1b[1m~someone\\n~someone"),
        ("/u/a bc app/home/view.rs /corpus/home/a.rs /corpus/app/home/a.rs ../home/a", None),
        ("app/(main)/home/page.tsx app/[locale]/home/a.tsx c++/home/a GET /api/Users/list", None),
        ("(/mnt/nfs/home/bob/x)", "(~someone/x)"),
    ],
)
def test_a_home_is_hidden_and_a_path_that_only_resembles_one_stays(monkeypatch, text, shown):
    monkeypatch.setenv("HOME", "/u/a b/")
    assert published(text) == (shown or text)


def test_text_that_is_graded_loses_only_ones_own_home(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    assert "GET /home/index, in ~/app" in fenced("GET /home/index, in /home/ada/app")


def test_a_home_of_slash_hides_nothing(monkeypatch):
    monkeypatch.setenv("HOME", "/")
    assert published("/ and /etc") == "/ and /etc"


def test_a_shell_turns_the_command_back_into_its_words(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    words = ["/home/ada/my $work/b.toml", "--task", "t-*"]
    line = published_command(["printf", "%s\\n", *words])
    assert "ada" not in line
    assert subprocess.check_output(["sh", "-c", line], text=True).splitlines() == words


def test_nothing_that_is_published_names_a_home_or_another_user(tmp_path, monkeypatch, command):  # noqa: F811
    home = tmp_path / "canary"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("TRUFFLEBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TRUFFLEBENCH_LOCKS", str(tmp_path / "locks"))
    with present("canary.toml"):
        others = live_runs()
    processes = [GpuProcess(pid=7, name="canary", memory_bytes=1 << 30)]
    warnings = [
        *_sharing_warning([*others, "one more"]),
        other_processes_warning(GpuIdle(card="GPU-a", other_processes=processes)),
        *summarize(sample(0, other_processes=processes)).warnings,
        f"cannot read {home}/model or /home/canary2/model",
    ]
    rows = [
        trial("B00", 0, f"See {home}/src/a.rs"),
        trial("A00", 0, None, outcome="crashed", reason=f"{home}/agent is missing"),
    ]
    run = make_trials(home / "run", good=rows, bad=paired(1))
    with edited(run / "summary.json") as summary:
        summary["arms"]["good"] |= {"warnings": warnings, "other_runs": others}
        summary["arms"]["bad"] |= {"status": "failed", "reason": f"{home}/bin crashed"}
    with edited(run / "run.json") as record:
        record["command"] = ["trufflebench", "run", f"{home}/b.toml", "--binary", f"a={home}/a"]
        record["manifest_path"] = f"{home}/manifest.json"

    command("answers", "export", run)
    (sheet := tmp_path / "sheet.csv").write_text(
        f"id,score,assessment\n{ids_by_trial(run)['B00']},1,cites {home}/src\n"
    )
    assert command("answers", "import", run, sheet)[0] == 0
    texts = {
        "Markdown": command("compare", run, "--format", "markdown", "--transcript", "*")[1],
        "CSV": command("export", run)[1],
        **{
            name: (run / name).read_text()
            for name in ("report.html", "good.agent_result.json", "answers.blinded/answers.md")
        },
    }
    for name, text in texts.items():
        assert ("canary" in text, "PID" in text, "~/" in text) == (False, False, True), name
    for name in ("Markdown", "report.html"):
        assert "another run and 1 more shared this host" in texts[name]
        assert "GPU-a was shared with other programs while measuring" in texts[name]
    assert "trufflebench run ~/b.toml --binary &#39;a=~/a&#39;" in texts["report.html"]
    assert "canary.toml" in command("compare", run, "--json")[1]
