import gzip
import json
import subprocess
import unicodedata
import zipfile
from pathlib import Path

import pyarrow.parquet
import pytest

from tests.doubles.git_server import serving_git
from tests.sources.trees import git
from tests.tasks.histories import History, code
from trufflebench.execution.preflight import validate
from trufflebench.execution.selection import Request
from trufflebench.support.errors import InputError
from trufflebench.tasks import manifest as manifests
from trufflebench.tasks.manifest import whole_manifest

ARM = '[builds.b]\nbaseline = "bm25"\n[arms.b]\nbuild = "b"\n'
HEAD = "--- a/src/net.rs\n+++ b/src/net.rs\n"


@pytest.fixture
def app(here):
    history = History(
        {
            "src/net.rs": code("net"),
            "src/io/net.rs": code("io"),
            "src/io/pipe.rs": code("pipe"),
            "src/run.bat": b"one\ntwo\n",
            ".gitattributes": b"*.bat text eol=crlf\n",
            "README": b"An app.\n",
        }
    )
    history.commit("fix", {"src/net.rs": (b"net_7 ", b"the_fix ")})
    return history.write(here / "app")


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def imported(tasks, *arguments):
    outcome = tasks("import", *arguments, "--out", "out.json", "--json")
    assert outcome.code == 0, outcome.stderr
    report = json.loads(outcome.stdout)
    assert report["rows"] == report["tasks"] + len(report["left_out"])
    manifest = whole_manifest(Path("out.json"), Path("out.json").read_bytes())
    return manifest, {it["row"]: it["reason"] for it in report["left_out"]}


def lines_of(task):
    content = code("net")
    return [
        tuple(content[:at].count(b"\n") for at in (it.span[0], it.span[1] - 1))
        for it in task.labels
    ]


def workset_of(here, top='manifest = "out.json"'):
    (here / "bench.toml").write_text(f"{top}\n{ARM}")
    return validate(Request(here / "bench.toml"))[1]


def write_semble(here, app, annotations):
    entry = {"language": "rust", "revision": git(app, "rev-parse", "base")}
    repositories = [
        entry | {"name": "app.rs", "url": "../app", "benchmark_root": "src"},
        entry | {"name": "gone", "url": "../gone", "benchmark_root": None},
    ]
    (here / "set/annotations").mkdir(parents=True)
    (here / "set/repos.json").write_text(json.dumps(repositories, indent=2))
    (here / "set/annotations/app.rs.json").write_text(json.dumps(annotations, indent=2))


def test_sembles_labels_start_at_the_folder_that_is_searched(here, app, tasks):
    span = {"path": "src/net.rs", "start_line": 39, "end_line": "99"}
    rows = [
        {"relevant": [span], "secondary": ["pipe.rs"], "category": "symbol", "seed": {}},
        {"relevant": ["src/run.bat"]},
        {"relevant": ["src/net.rs", "README"]},
        {"relevant": ["net.rs"]},
        {"relevant": ["src/lost.rs"]},
        {"relevant": ["../net.rs"]},
        {"relevant": []},
        {"relevant": ["README"], "repo": "gone"},
        {"relevant": ["README"], "repo": "other"},
    ]
    write_semble(here, app, [{"query": "in: a pipe"} | it for it in rows])
    manifest, left_out = imported(tasks, "semble", "set")
    first = manifest.tasks[0]
    assert (first.id, first.corpus, first.category) == ("app.rs-01", "app-rs", "symbol")
    end = len(code("net"))
    assert [(it.path, it.span, it.provenance) for it in first.labels] == [
        ("net.rs", (len(code("net", 38)), end), "model-labelled"),
        ("io/pipe.rs", None, "model-labelled"),
    ]
    reasons = ["outside src", "could mean", "is not a file", "not a plain path", "no target"]
    reasons += ["gone cannot be had", "other: is missing"]
    assert list(left_out) == [f"app.rs-0{n}" for n in range(3, 10)]
    assert all(part in said for part, said in zip(reasons, left_out.values(), strict=True))
    workset = workset_of(here)
    assert len(workset.valid_tasks) == 2  # run.bat has the line ends of a checkout
    assert not (workset.frozen["app-rs"].root / "README").exists()


def test_a_repository_is_chosen_and_found_by_its_name(here, app, tasks):
    row = {"query": "an app", "relevant": ["README"], "repo": "gone"}
    write_semble(here, app, [row, {"query": "a pipe", "relevant": ["pipe.rs"]}])
    manifest, left_out = imported(tasks, "semble", "set", "--only", "gone", "--source", "gone=app")
    assert [it.corpus for it in manifest.tasks] == ["gone"]
    assert left_out == {"app.rs-02": "its repository is not named by --only."}
    refused = tasks("import", "semble", "set", "--out", "x.json", "--only", "gon")
    assert "Did you mean 'gone'?" in refused.stderr
    empty = tasks("import", "semble", "set", "--out", "x.json", "--only", "gone")
    assert (empty.code, (here / "x.json").exists()) == (2, False)
    assert "--source gone=DIR_OR_URL" in empty.stderr


@pytest.mark.parametrize("folder", ["${unset}", "$app", "me@host:app", "~root"])
def test_a_source_is_the_folder_of_that_very_name(here, app, tasks, folder):
    write_semble(here, app, [{"query": "an app", "relevant": ["README"], "repo": "gone"}])
    app.rename(here / folder)
    source = f"gone={folder if folder.startswith('$') else f'./{folder}'}"
    for out in ("out.json", "sub/out.json"):
        assert tasks("import", "semble", "set", "--source", source, "--out", out).code == 0
        assert len(workset_of(here, f'manifest = "{out}"').valid_tasks) == 1


def test_a_target_finds_its_file_in_the_other_unicode_form(here, tasks):
    nfc, nfd = (unicodedata.normalize(form, "café.rs") for form in ("NFC", "NFD"))
    app = History({f"src/{nfd}": b"one\n", f"src/old/src/{nfd}": b"two\n"}).write(here / "app")
    write_semble(here, app, [{"query": "a drink", "relevant": [f"src/{nfc}"]}])
    manifest, _ = imported(tasks, "semble", "set")
    assert [it.path for it in manifest.tasks[0].labels] == [nfd]


def test_annotations_that_are_no_list_give_no_task_a_wrong_number(here, app, tasks):
    write_semble(here, app, [])
    row = json.dumps({"query": "a pipe", "relevant": ["pipe.rs"]})
    (here / "set/annotations/app.rs.json").write_text(f"// mine\n[\n{row}\n]")
    refused = tasks("import", "semble", "set", "--out", "out.json")
    assert (refused.code, "app.rs.json: is not valid JSON" in refused.stderr) == (2, True)


def test_a_file_without_instances_is_not_blamed_on_an_option(here, tasks):
    (here / "set.jsonl").write_text("{broken")
    refused = tasks("import", "swe-bench", "set.jsonl", "--only", "us/app", "--out", "out.json")
    assert "set.jsonl, line 1: is not valid JSON" in refused.stderr


def instance(app, id, patch, revision="base"):
    about = {"repo": "us/app", "base_commit": git(app, "rev-parse", revision)}
    return about | {"instance_id": id, "problem_statement": "It fails in:\n\n-- x", "patch": patch}


def line(number):
    return f"let net_{number} = call({number});\n"


def test_a_patch_labels_the_old_lines_that_it_changes(here, app, tasks):
    new_file = "--- /dev/null\n+++ b/new.rs\n@@ -0,0 +1 @@\n+x\n"
    patches = {
        "replaces": f"{HEAD}@@ -7,4 +7,2 @@\n-{line(7)}-{line(8)}+x\n {line(9)}-{line(10)}",
        "inserts": f"{new_file}{HEAD}@@ -3,2 +3,3 @@\n {line(3)}+x\n {line(4)}",
        "at-the-top": f"{HEAD}@@ -1 +1,2 @@\n+x\n {line(1)}",
        "lies-off": f"{HEAD}@@ -30,2 +30,1 @@\n {line(20)}-{line(21)}",
        "only-new": new_file,
        "no-fit": f"{HEAD}@@ -3 +3 @@\n-other\n+x\n",
        "cut": f"{HEAD}@@ -3,9 +3,9 @@\n {line(3)}",
    }
    rows = [instance(app, *it) for it in patches.items()]
    rows += [rows[0] | {"instance_id": "lost", "base_commit": "1" * 40}, rows[0] | {"patch": None}]
    write_lines(here / "set.jsonl", rows)
    with (here / "set.jsonl").open("a") as file:
        file.write("\n{broken\n")
    manifest, left_out = imported(tasks, "swe-bench", "set.jsonl", "--source", "us/app=app")
    assert {it.id: [(a + 1, b + 1) for a, b in lines_of(it)] for it in manifest.tasks} == {
        "replaces": [(7, 8), (10, 10)],
        "inserts": [(3, 3)],
        "at-the-top": [(1, 1)],
        "lies-off": [(21, 21)],
    }
    assert list(left_out) == ["only-new", "no-fit", "cut", "lost", "replaces", "set.jsonl, line 11"]
    assert "does not fit src/net.rs at line 3" in left_out["no-fit"]


def test_a_patch_with_no_context_lines_labels_the_line_above_or_the_first(here, tasks):
    app = History({"src/net.rs": code("net"), "empty.rs": b""}).write(here / "app")
    at_top = "@@ -0,0 +1 @@\n+x\n"
    fills, adds = (f"--- a/{it}\n+++ b/{it}\n{at_top}" for it in ("empty.rs", "net.rs"))
    patches = {
        "top": f"{HEAD}{at_top}",
        "top-and-below": f"{HEAD}{at_top}@@ -5,0 +7 @@\n+y\n",
        "moved-to-the-top": f"{HEAD}@@ -9 +9,2 @@\n+x\n {line(1)}",
        "with-new-files": f"{fills}{adds}{HEAD}@@ -5,0 +6 @@\n+y\n",
        "only-new-files": f"{fills}{adds}",
        "past-the-end": f"{HEAD}@@ -500,0 +501 @@\n+y\n",
    }
    write_lines(here / "set.jsonl", [instance(app, *it) for it in patches.items()])
    manifest, left_out = imported(tasks, "swe-bench", "set.jsonl", "--source", "us/app=app")
    assert {it.id: [(a + 1, b + 1) for a, b in lines_of(it)] for it in manifest.tasks} == {
        "top": [(1, 1)],
        "top-and-below": [(1, 1), (5, 5)],
        "moved-to-the-top": [(1, 1)],
        "with-new-files": [(5, 5)],
    }
    assert left_out["only-new-files"] == "its patch changes no line of an existing file."
    assert "there is no line 500" in left_out["past-the-end"]


def test_a_patch_with_crlf_is_read_and_one_of_an_lfs_pointer_is_left_out(here, tasks):
    pointer = "version https://git-lfs.github.com/spec/v1\n"
    app = History({"src/net.rs": code("net"), "map": pointer.encode()}).write(here / "app")
    patches = {
        "crlf": f"{HEAD}@@ -9 +9 @@\n-{line(9)}+x\n".replace("\n", "\r\n"),
        "lfs": f"--- a/map\n+++ b/map\n@@ -1 +1 @@\n-{pointer}+x\n",
        "misquoted": '--- "a/\\x"\n+++ b/x\n@@ -1 +1 @@\n-x\n+y\n',
    }
    write_lines(here / "set.jsonl", [instance(app, *it) for it in patches.items()])
    manifest, left_out = imported(tasks, "swe-bench", "set.jsonl", "--source", "us/app=app")
    assert {it.id: lines_of(it) for it in manifest.tasks} == {"crlf": [(8, 8)]}
    assert "is a Git LFS pointer" in left_out["lfs"]
    assert "cannot be read" in left_out["misquoted"]


def test_each_issue_sees_its_own_commit_from_one_mirror(here, app, tasks, caplog):
    caplog.set_level("INFO", "trufflebench")
    patch = f"{HEAD}@@ -9 +9 @@\n-{line(9)}+the_patch\n"
    rows = [instance(app, "early", patch), instance(app, "late", patch, "main")]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), here / "set.parquet")
    subprocess.run(["git", "-C", app, "config", "uploadpack.allowAnySHA1InWant", "1"], check=True)
    with serving_git(app) as url:
        manifest, _ = imported(tasks, "swe-bench", "set.parquet", "--source", f"us/app={url}")
    fetches = [it for it in caplog.messages if it.startswith("Fetching")]
    assert {it.rpartition(", for ")[2] for it in fetches} == {"the labelled files of us/app"}
    assert len(list((here / "cache/git").iterdir())) == 1
    assert b"the_patch" not in (here / "out.json").read_bytes()
    workset = workset_of(here)
    early, late = (workset.frozen[it.snapshot].root for it in manifest.tasks)
    assert [b"the_fix" in (it / "src/net.rs").read_bytes() for it in (early, late)] == [False, True]
    assert not (early / ".git").exists()
    assert [it.id for it in workset.valid_tasks] == ["early", "late"]
    with pytest.raises(InputError, match="a later one may hold the answers"):
        workset_of(here, 'manifest = "out.json"\nscope = "all"')
    shown = tasks("show", "out.json")
    assert (shown.code, shown.stdout.count(f"9 | {line(9)}")) == (0, 2)
    assert "cannot be refreshed" in tasks("refresh", "out.json", "--to", "x", "--out", "y").stderr


DOCUMENTS = [
    {"_id": "d1", "title": "Doors", "text": "open\u2028it"},
    {"_id": "../d 2", "title": "", "text": "close"},
    {"_id": "d3", "text": "lock"},
]
QUERIES = [{"_id": f"q{n}", "text": f"query {n}"} for n in range(1, 5)]
JUDGEMENTS = [("q1", "d1", 2), ("q1", "../d 2", 1), ("q1", "d3", 0), ("q2", "d3", 0)]
JUDGEMENTS += [("q3", "d9", 1), ("q9", "d1", 1)]


def as_beir(root):
    write_lines(root / "corpus.jsonl", DOCUMENTS)
    write_lines(root / "queries.jsonl", QUERIES)
    (root / "qrels").mkdir()
    rows = [("Query-ID ", "corpus-id", "score"), *JUDGEMENTS]
    text = "".join("\t".join(map(str, row)) + "\r\n" for row in rows)
    (root / "qrels/test.tsv").write_text(text, "utf-16", newline="")


def as_on_the_hub(root):
    judged = [dict(zip(("query_id", "corpus_id", "score"), it, strict=True)) for it in JUDGEMENTS]
    tables = {"corpus/corpus-0-of-2": DOCUMENTS[:1], "corpus/corpus-1-of-2": DOCUMENTS[1:]}
    for name, rows in (tables | {"data/test-0-of-1": judged}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), root / f"{name}.parquet")
    text = "\n".join(map(json.dumps, QUERIES))
    (root / "queries.jsonl.gz").write_bytes(gzip.compress(text.encode()))


@pytest.mark.parametrize("write", [as_beir, as_on_the_hub])
def test_beirs_grades_are_kept_and_a_zero_is_no_label(here, tasks, write):
    write(here / "doors")
    manifest, left_out = imported(tasks, "beir", "doors", "--licence", "CC0", "--suffix", ".py")
    [task] = manifest.tasks
    with zipfile.ZipFile(here / "out.corpus.zip") as archive:
        assert len(archive.namelist()) == 3
    root = workset_of(here).frozen["doors"].root
    labelled = {(root / it.path).read_text(): it.grade for it in task.labels}
    assert labelled == {"Doors\nopen\u2028it": 2, "close": 1}
    assert (task.labels[0].path, manifest.sets[0].licence) == ("d1.py", "CC0")
    assert list(left_out) == ["doors-q2", "doors-q3", "doors-q4", "doors-q9"]


@pytest.mark.parametrize(
    ("file", "text", "said"),
    [
        ("qrels/test.tsv", "q1\td1\t1\nq1\td3\t1\n", "The columns are query-id"),
        ("qrels/test.tsv", "query-id\tcorpus-id\tscore\nq1\td1\t0.5\n", "line 2: score"),
        ("qrels/test.tsv", "query-id\tcorpus-id\tscore\nq1\td1\t1\nq1\td1\t2", "another score"),
        ("corpus.jsonl", '{"_id": "d1", "text": "a"}\n{"_id": "d1", "text": "b"}', "has its id"),
        ("corpus.jsonl", '{"_id": "d1"', "line 1: is not valid JSON"),
    ],
)
def test_a_fault_that_could_change_any_score_stops_the_import(here, tasks, file, text, said):
    as_beir(here / "doors")
    (here / "doors" / file).write_text(text)
    assert said in tasks("import", "beir", "doors", "--out", "out.json").stderr
    assert not list(here.glob("out*"))


def test_a_faulty_query_is_one_row_whatever_its_key_and_line_end(here, tasks):
    as_beir(here / "doors")
    rows = [{"id": "q1", "text": "a"}, {"id": 2, "text": ""}]
    (here / "doors/queries.jsonl").write_text("\r".join(map(json.dumps, rows)))
    (here / "doors/qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\rq1\td1\t1\r2\td1\t1\r")
    manifest, left_out = imported(tasks, "beir", "doors")
    assert [it.id for it in manifest.tasks] == ["doors-q1"]
    assert left_out == {"doors-2": "text: is blank. Fill it in."}


def test_a_manifest_that_is_named_like_a_variable_finds_its_archive(here, tasks):
    as_beir(here / "doors")
    assert tasks("import", "beir", "doors", "--out", "${unset}.json").code == 0
    assert len(workset_of(here, 'manifest = "$${unset}.json"').valid_tasks) == 1


def test_an_import_writes_only_what_a_run_can_read(here, tasks, monkeypatch):
    """CoIR keeps the queries of all its splits in one file."""
    monkeypatch.setattr(manifests, "_MOST_VALUES", 500)
    as_beir(here / "doors")
    queries = [{"_id": f"q{n}", "text": "a query"} for n in range(600)]
    write_lines(here / "doors/queries.jsonl", queries)
    refused = tasks("import", "beir", "doors", "--out", "out.json")
    assert (refused.code, "Import the set in parts" in refused.stderr) == (2, True)
    assert not list(here.glob("out*"))
    write_lines(here / "doors/queries.jsonl", queries[:300])
    imported(tasks, "beir", "doors")
    assert len(workset_of(here).valid_tasks) == 2
    stored = json.loads((here / "out.json").read_text())["left_out"]
    assert [len(it["rows"]) for it in stored] == [296, 1, 1]


def test_manifests_are_joined_although_they_give_one_name_to_two_commits(here, app, tasks, freeze):
    write_semble(here, app, [{"query": "a pipe", "relevant": ["pipe.rs"]}])
    assert tasks("import", "semble", "set", "--out", "sub/out.json").code == 0
    freeze(["src/net.rs:7"], ["README"], corpora='app-rs = { source = "app", revision = "main" }')
    workset = workset_of(here, 'manifest = ["tasks.json", "sub/out.json"]\nexclude_tasks = ["t2"]')
    assert [(it.id, it.corpus, it.snapshot) for it in workset.valid_tasks] == [
        ("t1", "app-rs", "app-rs"),
        ("app.rs-01", "app-rs", "app-rs-2"),
    ]
    assert workset.manifest.split == "development + public"
    assert [it.licence for it in workset.manifest.sets_of({"app.rs-01"})] == ["MIT"]
    assert workset.manifest.sets_of({"t1"}) == []


@pytest.mark.parametrize(
    ("top", "said"),
    [
        ('manifest = ["tasks.json", "./tasks.json"]', "is listed twice"),
        ('manifest = ["tasks.json", "copy.json"]', "both have the task t1"),
        ('manifest = ["tasks.json", "lost.json"]', "lost.json: cannot be read"),
        ("manifest = []", "manifest: is empty"),
        ("manifest = 3", "manifest: should be a valid string"),
        ('manifest = "tasks.json"\nexclude_tasks = ["t11"]', "Did you mean 't1'?"),
        ('manifest = "tasks.json"\nexclude_tasks = ["*"]', "leaves no task"),
    ],
)
def test_a_mistake_in_choosing_tasks_is_one_problem(here, freeze, top, said):
    (here / "app").mkdir()
    (here / "app/a.rs").write_text("fn a() {}\n")
    freeze(["a.rs"])
    (here / "copy.json").write_bytes((here / "tasks.json").read_bytes())
    with pytest.raises(InputError) as refusal:
        workset_of(here, top)
    [problem] = refusal.value.problems
    assert said in problem
