"""The version-2 manifest: ours, upstream's, and faulty ones."""

import json
import tomllib
import weakref
from collections import Counter
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest

from tests.formats.validation import ARM, problems_of
from tests.project import as_manifest, manifest_data
from trufflebench.execution.preflight import validate
from trufflebench.execution.selection import Request
from trufflebench.sources.corpora import CorpusConfig
from trufflebench.support.errors import Problems
from trufflebench.tasks.labelled import LabelledFiles
from trufflebench.tasks.manifest import load_manifest
from trufflebench.workloads.trials.solver_view import solver_bundle

REPOSITORY = Path(__file__).parents[2]
LABEL = ("tasks", 0, "labels", 0)
NOT_PLAIN = (
    "is not a plain path inside the corpus. "
    "Write it from the corpus root, as in 'src/net.rs', with no '.', '..' or '//'."
)
STALE_DRINK = (
    "manifest.json: tasks['drink']: beta/menu.luau has changed since it was labelled. "
    "Use beta at v1, or label the task again."
)


def write_changed(project, location, value):
    """A value of None removes the key."""
    data = manifest_data()
    table = reduce(getitem, location[:-1], data)
    table[location[-1]] = value
    if value is None:
        del table[location[-1]]
    project.write_manifest(data)
    project.add(ARM)


@pytest.mark.parametrize(
    ("location", "value", "problem"),
    [
        (("split",), None, "split: is missing. Add it."),
        (("split",), " ", "split: is blank. Fill it in."),
        (("solver_arms",), None, "solver_arms: is missing. Add it."),
        (("held_out_claim",), "no", "held_out_claim: should be a valid boolean, not 'no'."),
        (("schema_version",), 3, "schema_version: should be 2, not 3."),
        (("label",), 1, "label: should be a valid string, not 1."),
        (("arms",), ["x"], "arms[0]: should be a table of keys and values, not 'x'."),
        (("limits", "maximum_tool_calls"), None, "limits.maximum_tool_calls: is missing. Add it."),
        (("corpora", "alpha", "root"), None, "corpora.alpha.root: is missing. Add it."),
        (("tasks", 0, "intent"), None, "tasks[0].intent: is missing. Add it."),
        (("tasks", 0, "id"), "retry", "tasks: the id 'retry' is used twice. Rename one."),
        (
            ("tasks", 0, "corpus"),
            "alhpa",
            "tasks['door'].corpus: 'alhpa' is not in corpora. Did you mean 'alpha'?",
        ),
        (
            ("tasks", 0, "language"),
            "c",
            "tasks['door'].language: is 'c', but its corpus has 'mixed'. Make them agree.",
        ),
        ((*LABEL, "start"), True, "tasks[0].labels[0].start: should be a valid integer, not True."),
        ((*LABEL, "end"), 9, "tasks[0].labels[0]: the span 9..9 is empty. Put end after start."),
        (
            (*LABEL, "sha256"),
            "0" * 64,
            "tasks['door'].labels[0].sha256: differs from that in snapshot.files. Make them agree.",
        ),
        (
            (*LABEL, "path"),
            "README.md",
            "tasks['door'].labels[0].path: 'README.md' is not in snapshot.files. Add it there.",
        ),
        *(
            ((*LABEL, "path"), path, f"tasks[0].labels[0].path: {path!r} {NOT_PLAIN}")
            for path in ("../beta/menu.luau", "/src/net.rs", "./a", "a//b", "a/")
        ),
    ],
)
def test_one_mistake_is_one_problem_and_hides_no_changed_file(project, location, value, problem):
    write_changed(project, location, value)
    project.file("beta/menu.luau").write_text("changed")
    assert problems_of(project) == [f"manifest.json: {problem}", STALE_DRINK]


def test_a_hash_in_upper_case_matches(project):
    digest = manifest_data()["tasks"][0]["labels"][0]["sha256"]
    write_changed(project, (*LABEL, "sha256"), digest.upper())
    assert problems_of(project) == []


def test_a_label_cannot_end_past_its_file(project):
    write_changed(project, (*LABEL, "end"), 47)
    [problem] = problems_of(project)
    assert "alpha/src/door lock.rs has 46 bytes; a label ends at 47." in problem


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[]", "should be a table of keys and values, not []."),
        ('{"a": 1, "a": 2}', "is not valid JSON: the key 'a' is given twice. Correct it there."),
    ],
)
def test_a_file_that_is_no_manifest(project, text, problem):
    project.add(ARM)
    project.manifest.write_text(text)
    assert problems_of(project) == [f"manifest.json: {problem}"]


def test_upstreams_twelve_tasks_give_upstreams_bundle():
    path = REPOSITORY.parent / "shared/upstream-data/gpu-navigation-manifest.json"
    if not path.exists():
        pytest.skip("upstream's manifest is not beside this checkout")
    manifest = load_manifest(path, path.read_bytes(), Problems())
    assert list(Counter(task.corpus for task in manifest.tasks).values()) == [4, 4, 4]
    assert list(dict(manifest.limits).values()) == [12, 12000, 900, 600]
    assert len(json.dumps(solver_bundle(manifest), indent=2) + "\n") == 8400


@pytest.mark.parametrize(
    ("name", "without_arm", "counts"),
    [
        ("gpu-navigation-manifest.json", None, (4, 3, 12)),
        ("gpu-navigation-manifest.json", "cuda_rerank", (3, 3, 12)),
        ("concept-audit.json", None, (4, 1, 15)),
    ],
)
def test_upstreams_manifests_load(name, without_arm, counts):
    path = REPOSITORY.parent / "shared/upstream-data" / name
    if not path.exists():
        pytest.skip(f"upstream's {name} is not beside this checkout")
    data = json.loads(path.read_text())
    data["arms"] = [arm for arm in data["arms"] if arm["id"] != without_arm]
    problems = Problems()
    manifest = load_manifest(path, json.dumps(data).encode(), problems)
    assert problems.found == []
    assert (len(manifest.arms), len(manifest.corpora), len(manifest.tasks)) == counts


def test_the_demo_manifest_agrees_with_its_source_and_the_real_archives():
    workset = validate(Request(REPOSITORY / "configs/demo.toml"))[1]

    def as_lines(label):
        content = workset.labelled.by_sha256[label.sha256]
        before, through = content[: label.span[0]], content[: label.span[1]]
        assert before[-1:] in (b"", b"\n")
        assert through.endswith(b"\n") or through == content
        return f"{label.path}:{len(before.splitlines()) + 1}-{len(through.splitlines())}"

    written = tomllib.loads((REPOSITORY / "manifests/demo.tasks.toml").read_text())["tasks"]
    assert written == [
        {key: getattr(task, key) for key in ("id", "corpus", "intent", "query", "prompt")}
        | {"labels": list(map(as_lines, task.labels))}
        for task in workset.tasks
    ]
    labels = [(task.corpus, label) for task in workset.tasks for label in task.labels]
    assert all(label.path in workset.frozen[corpus].fingerprint.files for corpus, label in labels)
    assert {label.provenance for _, label in labels} == {"model-labelled"}


def with_a_named_snapshot():
    data = manifest_data()
    data["corpus_sources"] = {"beta": {"source": "beta.git", "revision": "manifest"}}
    data["snapshots"] = {"beta-1": {"corpus": "beta", "revision": "v1", "subfolder": "src"}}
    data["sets"] = [{"name": "menus", "licence": "MIT", "credit": "Us", "labelled_by": "a model"}]
    task = data["tasks"][2]
    task |= {"category": "symbol", "task_set": "menus"}
    task["snapshot"]["name"] = "beta-1"
    task["labels"][0] |= {"start": None, "end": None, "grade": 2}
    return data


def test_a_task_names_its_snapshot_or_has_its_corpuss():
    manifest = as_manifest(with_a_named_snapshot())
    assert [task.snapshot for task in manifest.tasks] == ["alpha", "alpha", "beta-1"]
    source = CorpusConfig(source="beta.git", revision="manifest")
    assert manifest.snapshots == {
        "alpha": ("alpha", "v1", None, None),
        "beta-1": ("beta", "v1", source, "src"),
    }
    task = manifest.tasks[2]
    assert (task.corpus, task.category, task.task_set) == ("beta", "symbol", "menus")
    assert (task.labels[0].span, task.labels[0].grade) == (None, 2)


@pytest.mark.parametrize(
    ("location", "value", "problem"),
    [
        (("tasks", 2, "snapshot", "name"), "beta-2", "'beta-2' is not in snapshots. Did you"),
        (("snapshots", "beta-1", "corpus"), "alpha", "is 'beta', but its snapshot has 'alpha'"),
        (("snapshots", "beta-1", "revision"), "v2", "is 'v1', but its snapshot has 'v2'"),
        (("snapshots", "beta-1", "subfolder"), "../x", NOT_PLAIN),
        (("tasks", 2, "task_set"), "menu", "'menu' is not in sets. Did you mean 'menus'?"),
        (("tasks", 2, "labels", 0, "grade"), 0, "grade: should be greater than 0"),
    ],
)
def test_a_mistake_about_a_snapshot_or_set_is_one_problem(location, value, problem):
    data, problems = with_a_named_snapshot(), Problems()
    reduce(getitem, location[:-1], data)[location[-1]] = value
    load_manifest(Path("m.json"), json.dumps(data).encode(), problems)
    [found] = problems.found
    assert problem in found


def test_a_tasks_files_leave_memory_without_a_collection(project):
    task = as_manifest(manifest_data()).tasks[0]
    labelled = LabelledFiles([task], {"alpha": project.file("alpha")})
    watched = weakref.ref(labelled)
    del labelled
    assert watched() is None
