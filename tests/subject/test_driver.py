"""The driver's checks of a build, an index, a card and a worker, from replies written out here."""

from contextlib import nullcontext

import pytest

from tests.replies import error
from tests.subject.scripted import CARD, FIRST_HELP, READY_WORKER, SECOND_HELP, ScriptedSubject
from trufflebench.sources.contents import Fingerprint
from trufflebench.support.errors import ArmError, VoidArmError

OTHER_CARD = "GPU-deadbeef-dead-beef-dead-beefdeadbeef"
THREE_FILES = {"alpha": Fingerprint("digest", ("a.rs", "b.rs", "c.rs"), text_files=3)}
PASSED = {"status": "passed", "provider": "CUDA"}


def index_status(generation=1, indexed_files=3, walk_failures=0):
    counts = {"total_files": 3, "indexed_files": indexed_files, "walk_failures": walk_failures}
    owner = {"workspace": "bench", "member": "alpha", "repository": "/corpus/alpha"}
    return {"generation": generation, "coverage": counts, **owner}


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (error("help is unavailable"), "flags: help exited with 2: help is unavailable"),
        ({"help": FIRST_HELP}, "flags: this build has no --no-sem, --rerank;"),
        ({"help": SECOND_HELP}, "flags: this build has no --rerank;"),
    ],
)
def test_a_build_that_lacks_a_needed_flag_fails_its_arm(tmp_path, reply, said):
    with pytest.raises(ArmError, match=said) as raised:
        ScriptedSubject(tmp_path, {"--help": [reply]})
    assert raised.type is ArmError


@pytest.mark.parametrize(
    ("index", "status", "said"),
    [
        (error("index_failed: disk is full"), {}, "alpha: index exited with 2: index_failed"),
        ({}, error("invalid_cache: another root"), "status exited with 2: invalid_cache"),
        ({}, index_status(0, 0) | {"state": "warming"}, "not published: generation 0"),
        ({}, index_status(1, 0), "not published: generation 1, 0 of 3 text files"),
    ],
)
def test_an_index_that_was_not_published_fails_its_arm(tmp_path, index, status, said):
    subject = ScriptedSubject(tmp_path, {"index": [index], "status": [status]})
    with pytest.raises(ArmError, match=said) as raised:
        subject.driver.index(THREE_FILES)
    assert raised.type is ArmError


@pytest.mark.parametrize(
    ("status", "warnings"),
    [
        (index_status(), []),
        (index_status(indexed_files=2), ["the index of alpha holds only 2 of 3 text files"]),
        (index_status(walk_failures=1), ["the index of alpha lacks 1 unreadable paths"]),
    ],
)
def test_an_index_that_lacks_files_is_a_warning(tmp_path, status, warnings):
    subject = ScriptedSubject(tmp_path, {"status": [status]})
    subject.driver.check_index(THREE_FILES)
    assert subject.warnings == warnings


@pytest.mark.parametrize(
    ("reply", "proof"),
    [
        (PASSED, f"the vectors made on {CARD} agree with the CPU's"),
        (PASSED | {"provider": "CPU"}, None),
        (error("unknown_command: semantic-check"), None),
    ],
)
def test_only_a_build_that_checked_its_card_claims_that_proof(tmp_path, reply, proof):
    subject = ScriptedSubject(tmp_path, {"semantic-check": [reply]})
    subject.driver.check_card()
    assert subject.checks.get("semantic-check") == proof


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (error("model checksum mismatch"), "semantic-check exited with 2: model checksum"),
        (error("parity failed: cpu_cuda_min=0.71"), "parity failed: cpu_cuda_min=0.71"),
        (PASSED | {"status": "failed"}, "semantic-check gave no usable reply"),
    ],
)
def test_a_card_that_fails_its_check_fails_its_arm(tmp_path, reply, said):
    subject = ScriptedSubject(tmp_path, {"semantic-check": [reply]})
    with pytest.raises(ArmError, match=said) as raised:
        subject.driver.check_card()
    assert raised.type is ArmError


@pytest.mark.parametrize(
    ("changes", "lanes", "problem"),
    [
        ({}, {}, None),
        ({"provider": "cpu", "gpu_uuid": None}, {}, "the worker's provider is cpu, not cuda"),
        ({"gpu_uuid": OTHER_CARD}, {}, f"the worker's gpu_uuid is {OTHER_CARD}, not {CARD}"),
        ({"handshake_match": False}, {}, "the worker's handshake_match is False, not True"),
        ({"state": "NotRunning"}, {}, "the worker's state is NotRunning"),
        ({"state": "NotRunning"}, {"semantic": False}, "the worker's state is NotRunning"),
        ({"state": "Loading"}, {}, "the worker's state is Loading"),
        ({"state": "Loading"}, {"semantic": False}, None),
        ({"state": "Loading", "error": "bad checksum"}, {}, "the worker reports: bad checksum"),
        ({"rerank_error": "bad checksum"}, {}, "the worker reports: bad checksum"),
        ({"rerank_loaded": False}, {}, "the worker's rerank_loaded is False, not True"),
        ({"rerank_loaded": False, "rerank_error": "absent"}, {"rerank": False}, None),
        (
            {"rerank_gpu_uuid": OTHER_CARD},
            {},
            f"the worker's rerank_gpu_uuid is {OTHER_CARD}, not {CARD}",
        ),
    ],
)
def test_a_worker_that_is_not_as_configured_voids_its_arm(tmp_path, changes, lanes, problem):
    replies = {"semantic worker status": [READY_WORKER | changes]}
    subject = ScriptedSubject(tmp_path, replies, **lanes)
    with pytest.raises(VoidArmError) if problem else nullcontext():
        subject.driver.prove("before measuring")
    assert subject.driver.model_problem() == problem
    assert subject.checks["worker before measuring"] == (problem or f"cuda on {CARD}")
