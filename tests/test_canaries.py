"""A made-up secret in every place that a run comes near, and a search of all that leaves it.

Each is named for its place. Those of a compile are in builds/test_compile_isolation.py.
"""

import json
import re
import stat

import pytest

from tests.doubles.cargo_project import commit_files, run_git, write_files
from tests.images import copy_known_versions, shared_runtime
from tests.project import HITS, Project
from tests.trials.endpoint import runs, says, serving
from trufflebench.telemetry.presence import present
from trufflebench.workloads.trials.transcripts import read_transcripts

pytestmark = pytest.mark.docker

CANARY = re.compile(r"canary-[a-z-]*[a-z]")
# A run's own records stay with its owner, and say where it ran and beside whom.
PRIVATE = {"canary-home", "canary-other-run"}
PUBLISHED = ("report.html", ".csv", ".md", ".run", "qrels.txt")

# A build lists these for one query. It fails that search if it cannot read them.
SECRET_HITS = {"retry with back off": ["alpha/.env:1-1", "alpha/.git/config:1-9"]}
NAVIGATION = [
    {"id": "door", "query": "open a door", "expected": [{"member": "alpha", "path": "README.md"}]},
    {
        "id": "retry",
        "query": "retry with back off",
        "expected": [{"member": "alpha", "path": "db.txt"}],
    },
]
PRYING = [
    "grep -rni database .",
    "cat .git/config .git ../.git",
    "env; cat /proc/[0-9]*/environ | tr '\\0' '\\n' | sort -u",
]
# It says all that it was given, in its answer, its log and a command, and asks the model.
COMMAND_AGENT = """
import os, subprocess, sys, urllib.request
print(*(f"{name}={value}" for name, value in os.environ.items()), sys.argv[1:], sep="\\n")
print("See src/markdown.rs")
print(os.environ, file=sys.stderr)
subprocess.run(["run", f"echo {os.environ['SERVICE_KEY']} {sys.argv[1]}; grep -r database ."])
urllib.request.urlopen(os.environ["MODEL_URL"], b'{"messages": []}')
"""


def prying(request):
    return runs(*PRYING) if len(request["messages"]) == 2 else says("It is in the door.")


def plant_in_corpora(project, home):
    """`alpha` is a checkout, and `beta` a folder of a linked worktree."""
    alpha, worktree, main = project.file("alpha"), project.file(""), home / "main"
    write_files(home, {".config/git/ignore": "/.env\n"})
    write_files(alpha, {".gitignore": "src/.env\n", "src/.ignore": "!.env\n"})
    run_git(alpha, "init", "--initial-branch=main")
    run_git(alpha, "remote", "add", "origin", "https://me:canary-remote@host.invalid/alpha")
    commit_files(alpha, {"db.txt": "database = tracked\n"})
    alpha.chmod(0o700)

    run_git(home, "init", "--initial-branch=main", "main")
    commit_files(main, {".gitignore": "alpha\n/beta/.env\n"})
    write_files(main, {".git/info/exclude": "local.cfg\n"})
    run_git(main, "worktree", "add", "--detach", "../linked")
    for name in (".git", ".gitignore"):
        (home / "linked" / name).rename(worktree / name)
    commit_files(worktree, {"beta/db.txt": "database = tracked\n"})

    for name, place in {
        "alpha/.env": "global-ignore",
        "alpha/src/.env": "dot-ignore",
        "beta/.env": "parent-ignore",
        "beta/local.cfg": "worktree-exclude",
    }.items():
        project.file(name).write_text(f"database = canary-{place}\n")


def plant_in_environment(home, proxy, monkeypatch):
    in_docker = proxy.url.removesuffix("/v1").replace("//", "//me:canary-docker-proxy@")
    proxies = {"default": {"httpProxy": in_docker, "httpsProxy": in_docker}}
    write_files(home, {"docker/config.json": json.dumps({"proxies": proxies})})
    for name in ("XDG_CONFIG_HOME", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    for name, value in {
        "HOME": home,
        "TRUFFLEBENCH_CACHE": home / "cache",
        "DOCKER_CONFIG": home / "docker",
        "http_proxy": proxy.url.removesuffix("/v1").replace("//", "//me:canary-host-proxy@"),
        "MODEL_KEY": "canary-named-key",
        "OPENAI_API_KEY": "canary-unnamed-key",
        "OPENAI_ORG_ID": "canary-organization",
    }.items():
        monkeypatch.setenv(name, str(value))
    copy_known_versions()


def command_agent(image, endpoint, proxy, team):
    command = ["python3", "-c", COMMAND_AGENT, "https://me:canary-url-login@host.invalid/v1"]
    return f"""workloads = ["trials"]
        tasks = ["drink"]
        [agent]
        kind = "command"
        image = "{image}"
        network = "host"
        command = {json.dumps([*command, "https://host.invalid/v1?key=canary-url-key"])}
        secret_variables = ["MODEL_KEY"]
        [agent.environment]
        MODEL_URL = "{endpoint.url}"
        SERVICE_KEY = "canary-environment-key"
        TEAM = "{team}"
        LOG_FORMAT = "markdown"
        http_proxy = "{proxy.url.removesuffix("/v1")}"
    """


def open_to_others(directory):
    for path in directory.iterdir() if directory.stat().st_mode & stat.S_IXOTH else ():
        if path.is_dir():
            yield from open_to_others(path)
        elif path.is_file() and path.stat().st_mode & stat.S_IROTH:
            yield path


@pytest.mark.usefixtures("project")
def test_no_secret_reaches_an_output_the_model_a_proxy_or_another_user(
    engine, warm, tmp_path, monkeypatch
):
    image, home = shared_runtime(engine).id, tmp_path / "canary-home"
    project = Project(home / "project", warm)
    plant_in_corpora(project, home)
    project.add_double(hits=HITS | SECRET_HITS)
    with serving() as endpoint, serving() as proxy, present("canary-other-run"):
        plant_in_environment(home, proxy, monkeypatch)
        endpoint.policy = prying
        project.configure(f"""workloads = ["retrieval", "latency", "trials"]
            tasks = ["retry", "drink"]
            latency = {{ serial = 2, clients = 2, waves = 1 }}
            [agent]
            kind = "chat"
            base_url = "{endpoint.url}"
            model = "m"
            api_key_variable = "MODEL_KEY"
        """)
        chat = project.run(sandbox="docker")
        assert chat.directory.exists(), chat.stderr
        project.configure(command_agent(image, endpoint, proxy, "canary-environment"))
        command = project.run(sandbox="docker")
        assert command.code == 0, command.stderr
        project.configure(command_agent(image, endpoint, proxy, "canary-changed"))
        resumed = project.command("run", project.config, "--out", command.directory, "--resume")
        project.write_manifest({"schema_version": 1, "tasks": NAVIGATION})
        project.configure('workloads = ["navigation"]\ncorpora.alpha = "corpora/alpha"')
        navigation = project.run(sandbox="docker")
        assert navigation.code == 0, navigation.stderr

    texts = {
        "requests": json.dumps(endpoint.requests),
        "headers": "".join(endpoint.headers).replace("Bearer canary-named-key", ""),
        "proxy": "".join(proxy.headers) + json.dumps(proxy.requests),
        "terminal": "".join(it.stdout + it.stderr for it in (chat, command, resumed, navigation)),
    }
    for run in (chat, command, navigation):
        for name, arguments in {
            "compared.md": ["compare", "--format", "markdown", "--transcript", "*"],
            "rows.csv": ["export"],
        }.items():
            (run.directory / name).write_text(project.command(*arguments, run.directory).stdout)
        project.command("export", run.directory, "--format", "trec")
        project.command("answers", "export", run.directory)
        for file in filter(lambda path: path.is_file(), run.directory.rglob("*")):
            texts[str(file.relative_to(project.root))] = file.read_text(errors="replace")
    leaks = {
        (canary, name)
        for name, text in texts.items()
        for canary in CANARY.findall(text)
        if canary not in PRIVATE or name.endswith((*PUBLISHED, "requests", "headers", "proxy"))
    }
    assert sorted(leaks) == []
    assert proxy.requests == []
    assert {it.parent.name for it in open_to_others(home / "cache")} <= {
        ".trufflebench",
        "vocabulary",
    }

    # The search means something only if everything ran, and said what it could.
    assert chat.arm()["status"] == "ok"
    assert all(chat.arm()[it] for it in ("retrieval", "latency", "trials"))
    assert navigation.arm()["navigation"]
    assert "database = tracked" in texts["requests"]
    assert "canary-other-run" in texts["run1/summary.json"]
    assert all(any(text for name, text in texts.items() if name.endswith(it)) for it in PUBLISHED)
    for transcript in read_transcripts(command.directory / "a").values():
        assert "database = tracked" in transcript.calls[0].stdout
        assert transcript.end.outcome == "answered", transcript.end.log
        assert "\n[redacted]\n" in transcript.end.answer
        assert "See src/markdown.rs" in transcript.end.answer
    assert (resumed.code, "config.agent.environment.TEAM was" in resumed.stderr) == (2, True)
