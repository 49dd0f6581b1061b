"""Labels that a perfect engine could not find, and one that only looks so."""

import json
import unicodedata

import pytest

from tests.project import FILES, HITS, manifest_data, task_entry
from trufflebench.execution.preflight import validate
from trufflebench.execution.selection import Request
from trufflebench.support.errors import InputError

CONTENT = "fn brew() {}\n"


def add_task(project, monkeypatch, labelled, on_disk, content):
    monkeypatch.setitem(FILES, f"alpha/{labelled}", content)
    project.file(f"alpha/{on_disk}").write_bytes(content)
    data = manifest_data()
    data["tasks"].append(task_entry(labelled, "brew", f"alpha/{labelled}", 1, 1))
    project.write_manifest(data)


@pytest.mark.parametrize(
    ("labelled", "encoding", "cause"),
    [
        ("src/f2.rs", "utf-8", "an ignore file lists it"),
        ("src/wide.rs", "utf-16", "it is binary, UTF-16 or over 2 MiB"),
        ("linked/real.rs", "utf-8", "its path leads through a link"),
    ],
)
def test_a_label_that_no_arm_can_find_is_refused(project, monkeypatch, labelled, encoding, cause):
    project.file("alpha/.ignore").write_text("f2.rs")
    project.file("alpha/linked").symlink_to("src")
    add_task(project, monkeypatch, labelled, labelled, CONTENT.encode(encoding))
    project.add_double()
    with pytest.raises(InputError, match=f"no arm can find alpha/{labelled}, since {cause}"):
        validate(Request(project.config))
    project.configure(f'exclude_tasks = ["{labelled}"]')
    assert len(validate(Request(project.config))[1].valid_tasks) == 3


def test_a_label_in_nfc_finds_its_file_in_nfd(project, monkeypatch):
    nfc, nfd = (unicodedata.normalize(form, "café.rs") for form in ("NFC", "NFD"))
    add_task(project, monkeypatch, nfc, nfd, CONTENT.encode())
    project.add_double(hits=HITS | {"brew": [f"alpha/{nfd}:1-1"]})
    run = project.run("--task", nfc)
    assert (run.code, run.rows()[nfc]["label_coverage"]) == (0, 1), run.stderr
    regraded = json.loads(project.command("grade", run.directory, "--json").stdout)
    assert regraded["arms"]["a"]["retrieval"]["mrr"] == 1
