import pytest

from trufflebench.formats.replies import Page
from trufflebench.subject.readiness import page_problem
from trufflebench.subject.setup import Lanes

LEXICAL, SEMANTIC, BOTH = Lanes(), Lanes(semantic=True), Lanes(semantic=True, rerank=True)
READY = {"semantic_status": "ready"}


def page(issues, state="searched", hits=({"member": "a"},)):
    rows = [{"member": "a", "state": state, "issues": issues}]
    return Page.model_validate({"hits": list(hits), "coverage": rows})


@pytest.mark.parametrize(
    ("reply", "query", "lanes", "problem"),
    [
        (page({}), "door", LEXICAL, None),
        (page(None, "warming"), "door", LEXICAL, "a: state is warming"),
        (page(READY), "door", LEXICAL, "a: the semantic lane is on, although it was switched off"),
        (page(READY), "door", SEMANTIC, None),
        (page({}), "door", SEMANTIC, "a: semantic_status is absent"),
        (page({"semantic_status": "partial"}), "door", SEMANTIC, "a: semantic_status is partial"),
        (page(READY), "door", BOTH, "a: rerank_status is absent"),
        (page({}), "sym:open_door", BOTH, None),
        (page({}), " re:op.n lang:rust", BOTH, None),
        (page({}), '"access denied" file:src', BOTH, None),
        (page({}), '"access" denied', SEMANTIC, "a: semantic_status is absent"),
        (page(READY | {"rerank_status": "skipped"}, hits=()), "door", BOTH, None),
        (page(READY | {"rerank_status": "skipped"}), "door", BOTH, "a: rerank_status is skipped"),
        (Page.model_validate({"hits": [], "coverage": READY}), "door", SEMANTIC, None),
        (Page(hits=[]), "door", SEMANTIC, "the reply has no coverage, so no lane is proven"),
    ],
)
def test_a_page_is_ready_only_with_the_lanes_that_were_asked_for(reply, query, lanes, problem):
    assert page_problem(reply, query, lanes) == problem
