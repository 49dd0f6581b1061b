import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.project import as_manifest, manifest_data
from trufflebench.support.errors import InputError
from trufflebench.workloads.trials.solver_view import prompt_bundle

PRIVATE_KEYS = ("labels", "snapshot", "sha256", "parent_revision", "start", "end")
WORDS = ("id", "intent", "query", "prompt")

answers = st.fixed_dictionaries(
    {
        "path": st.text("ab é%(", max_size=8).map("src/{}x.rs".format),
        "start": st.integers(0, 999),
        "end": st.integers(1000, 10**6),
        "sha256": st.binary(min_size=32, max_size=32).map(bytes.hex),
        "revision": st.binary(min_size=20, max_size=20).map(bytes.hex),
    }
)


def with_answer(answer):
    """The answer in every place where a manifest holds it, or where an unknown key could."""
    data = manifest_data() | {"label": str(answer), "notes": answer}
    for corpus in data["corpora"].values():
        corpus |= {"parent_revision": answer["revision"], "root": answer["path"]}
    for task in data["tasks"]:
        task |= answer | {
            "labels": [answer | {"provenance": str(answer)}],
            "snapshot": {"parent_revision": answer["revision"], "files": [answer]},
        }
    return data


def bundle_of(data, skip_leaks=False):
    return prompt_bundle(as_manifest(data), Path("m.json"), skip_leaks=skip_leaks)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(answers)
def test_the_bundle_is_the_same_whatever_the_answers_are(answer):
    bundle = bundle_of(with_answer(answer))
    assert bundle == bundle_of(manifest_data())
    assert [task["id"] for task in bundle["tasks"]] == ["door", "retry", "drink"]
    assert not [key for key in PRIVATE_KEYS if f'"{key}"' in json.dumps(bundle)]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(answers, st.sampled_from(WORDS), st.sampled_from(["path", "sha256", "revision"]))
def test_an_answer_quoted_in_a_tasks_own_words_does_not_get_through(answer, field, secret):
    data = with_answer(answer)
    data["tasks"][1][field] = f"see {answer[secret]}:12"
    with pytest.raises(InputError, match=f"{field}: shows solvers .* pass --skip-leaks"):
        bundle_of(data)
    assert [task["id"] for task in bundle_of(data, skip_leaks=True)["tasks"]] == ["door", "drink"]


@pytest.mark.parametrize("name", ["gpu-navigation-manifest.json", "concept-audit.json"])
def test_upstreams_manifests_give_a_bundle(tasks, tmp_path, name):
    path = Path(__file__).parents[3] / "shared/upstream-data" / name
    if not path.exists():
        pytest.skip(f"upstream's {name} is not beside this checkout")
    assert tasks("prompts", path, "--out", tmp_path / "bundle.json").code == 0
    bundle = (tmp_path / "bundle.json").read_text()
    assert len(json.loads(bundle)["tasks"]) == len(json.loads(path.read_text())["tasks"])
    assert name == "concept-audit.json" or len(bundle) == 8400
