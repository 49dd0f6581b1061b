"""However a file was saved, and wherever it lies, the result is that of the clean one."""

import hashlib
import json
import re
import unicodedata

import pytest

from tests.formats.validation import ARM
from tests.grading.test_traces import search, show, trace, trial
from tests.project import FILES, Project, manifest_data
from tests.sources.trees import write_tree
from trufflebench.cli.dropins import scripts
from trufflebench.execution.preflight import validate
from trufflebench.execution.selection import Request
from trufflebench.support.errors import InputError
from trufflebench.tasks.labelled import snapshot_error
from trufflebench.tasks.source import load_task_source
from trufflebench.tasks.task import Label, Task

NFC, NFD = (unicodedata.normalize(form, "mes données") for form in ("NFC", "NFD"))
HASHES = {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}
SPAN = {"path": "src/net.rs", "start": 0, "end": 5}
ALPHA = {name[6:]: sha256 for name, sha256 in HASHES.items() if name.startswith("alpha/")}
OF_MEMBERS = {"expected": [{"member": "alpha", "sha256": ALPHA["src/net.rs"], **SPAN}]}
NAVIGATION = 'workloads = ["navigation"]\n'
WORKSPACE = 'workspace = "space.toml"\n'
# By kind: the top of the config, and its manifest.
BENCHMARKS = {
    "version 2": (
        f'workloads = ["retrieval", "latency"]\n{WORKSPACE}[latency]\nserial = 7\n',
        manifest_data() | {"arms": [{"id": "cuda"}]},
    ),
    "version 1": (
        NAVIGATION + WORKSPACE,
        {"schema_version": 1, "tasks": [{"id": "t", "query": "café", **OF_MEMBERS}]},
    ),
    "single root": (
        NAVIGATION,
        {
            "schema_version": 1,
            "root": "corpora/alpha",
            "snapshot": {"kind": "sha256-files", "files": ALPHA},
            "tasks": [{"id": "t", "query": "café", "relevant": [SPAN]}],
        },
    ),
}
SAVINGS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "upper-case hashes": lambda text: re.sub(
        "[0-9a-f]{64}", lambda it: it[0].upper(), text
    ).encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRUFFLEBENCH_CACHE", str(tmp_path / "cache"))


def write(root, kind, save=str.encode, corpora="corpora"):
    top, manifest = BENCHMARKS[kind]
    members = (f'[members.{it}]\npath = "corpora/{it}"\n' for it in ("alpha", "beta"))
    texts = {
        "bench.toml": f'manifest = "manifest.json"\n{top}{ARM}',
        "manifest.json": json.dumps(manifest, indent=1, ensure_ascii=False),
        "space.toml": "".join(members),
    }
    Project(root)
    return write_tree(
        root, {name: save(it.replace("corpora/", f"{corpora}/")) for name, it in texts.items()}
    )


def loaded(root):
    selection, workset, _ = validate(Request(root / "bench.toml"))
    assert workset.valid_tasks
    digests = {name: it.fingerprint for name, it in workset.corpora.items()}
    return selection.config, workset.valid_tasks, workset.labelled.by_sha256, digests


@pytest.mark.parametrize("kind", BENCHMARKS)
def test_a_benchmark_loads_the_same(tmp_path, kind):
    clean = loaded(write(tmp_path / "clean", kind))
    for name, save in SAVINGS.items():
        assert loaded(write(tmp_path / name, kind, save)) == clean, name
    for number, (written, on_disk) in enumerate([(NFC, NFC), (NFD, NFD), (NFC, NFD), (NFD, NFC)]):
        root = write(tmp_path / f"{on_disk} {number}", kind, corpora=written)
        (root / on_disk).symlink_to((root / "corpora").rename(root / "real place"))
        (tmp_path / f"link{number}").symlink_to(root)
        assert loaded(tmp_path / f"link{number}") == clean, (written, on_disk)


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_task_source_loads_the_same(tmp_path, saving):
    text = (
        f'[corpora]\napp = {{ archive = "{NFD}.tar", sha256 = "{"ab" * 32}" }}\n[[tasks]]\n'
        f'id = "t"\nquery = "café"\nprompt = """two\nlines"""\nlabels = ["{NFC}/a.rs:1-2"]\n'
    )
    write_tree(tmp_path, {"clean": text.encode(), "saved": SAVINGS[saving](text)})
    assert load_task_source(tmp_path / "saved") == load_task_source(tmp_path / "clean")


def test_a_trace_is_graded_the_same(tmp_path, monkeypatch, capsys, caplog):
    text = json.dumps(trace(trial(search(), show())), indent=1)

    def graded(name, save):
        monkeypatch.chdir(write(tmp_path / f"{NFD} {name}", "version 2", save))
        with open("trace.json", "wb") as file:
            file.write(save(text))
        scripts.main("replay", ["trace.json", "--manifest", "manifest.json"])
        return capsys.readouterr().out

    clean = graded("clean", str.encode)
    assert json.loads(clean)["records"][0]["status"] == "complete"
    for name, save in SAVINGS.items():
        assert graded(name, save) == clean, name


@pytest.mark.parametrize(
    ("labelled", "on_disk", "said"),
    [
        (b"a\nb\n", {NFC: b"a\r\nb\r\n"}, "has CRLF line ends (check it out with core.autocrlf"),
        (b"a\nb\n", {NFC: b"a\r\nb\n"}, "has mixed LF and CRLF line ends"),
        (b"a\r\nb\r\n", {NFC: b"a\nb\n"}, "was labelled with CRLF line ends"),
        (b"a\n", {NFC: b"version https://git-lfs.github.com/spec/v1\r\n"}, "is a Git LFS pointer"),
        (b"a\r\nb\n", {NFC: b"a\r\nb\r\n"}, "perhaps only in its CRLF line ends"),
        (b"a\n", {NFD: b"a\n"}, "has its accents in another Unicode form on disk"),
    ],
)
def test_a_checkout_that_changed_a_labelled_file_is_explained(tmp_path, labelled, on_disk, said):
    label = Label("app", NFC, hashlib.sha256(labelled).hexdigest())
    (tmp_path / "link").symlink_to(write_tree(tmp_path / "app", on_disk))
    assert said in snapshot_error(Task("t", "q", [label]), {"app": tmp_path / "link"})


def test_a_root_whose_spelling_fits_two_directories_is_not_guessed(tmp_path):
    root = write(tmp_path, "version 1", corpora="e\u0301\u00e9")
    for twin in ("\u00e9\u00e9", "e\u0301e\u0301"):
        (root / twin).symlink_to(root / "corpora")
    with pytest.raises(InputError, match="is not a directory"):
        loaded(root)
