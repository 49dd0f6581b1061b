"""The navigation policy and its grade, from replies written out here."""

import hashlib
import json

import pytest

from tests.replies import exchange
from trufflebench.subjects.registry import DEFAULT_ADAPTER
from trufflebench.subjects.trufflepig.parser import ReplyParser
from trufflebench.support.errors import InputError
from trufflebench.tasks.task import Label, Task
from trufflebench.workloads.navigation.grading import follow_calls, navigation_row
from trufflebench.workloads.navigation.navigator import Navigator

SOURCE = b"one\ntwo\rstill two\nthree\n"
SHA256 = hashlib.sha256(SOURCE).hexdigest()
LINES = [
    {"start": start, "end": end, "encoding": "utf8", "text": SOURCE[start:end].decode()}
    for start, end in ((0, 4), (4, 18), (18, 24))
]


class Space:
    """Writes replies for a workspace with full or compact hits, or for a single root."""

    def __init__(self, kind, tokenizer):
        self.kind, self.tokenizer, self.single = kind, tokenizer, kind == "single"
        self.home = "root" if self.single else "a"
        self.roots = {name: f"/w/{name}" for name in (["root"] if self.single else ["a", "b"])}

    def label(self, path="x.rs", start=0, end=24, member=None):
        return Label(member or self.home, path, SHA256, None if start is None else (start, end))

    def hit(self, handle="s:1", path="x.rs", member=None, **changes):
        member = member or self.home
        if self.kind == "full":
            place = {"path": path, "revision": "r1", "start": 0, "end": 24}
        else:
            place = {"file": f"file:///w/{member}/{path}", "start_line": 1, "end_line": 3}
        return {"handle": handle, **place, **({} if self.single else {"member": member}), **changes}

    def page(self, *hits, next=None, **changes):
        members = {"members": self.roots} if self.kind == "full" else {}
        return {"hits": hits, "next": next, **members, **changes}

    def owner(self, member=None):
        member = member or self.home
        return {} if self.single else {"member": member, "repository": f"/w/{member}"}

    def show(self, lines=LINES, owner=None, **changes):
        reply = {"path": "x.rs", "revision": "r1", "verified": True, "lines": lines, "next": None}
        return reply | self.owner(owner) | changes

    def context(self, subject=None, **changes):
        hit = {"path": "x.rs", "revision": "r1", **(subject or {})}
        return {"hit": hit, "relationships": [{}], "truncated": False} | self.owner() | changes

    def navigator(self, labels=None, **task):
        task = Task(
            "t", "first", labels or [self.label()], allows_new_files=not self.single, **task
        )
        return Navigator(task, DEFAULT_ADAPTER.queries(task), {SHA256: SOURCE}, self.tokenizer)

    def replay(self, *replies, labels=None, **task):
        """Answers each move with the next reply; a (reply, changes) pair alters the process."""
        self.last = navigator = self.navigator(labels, **task)
        self.moves, self.spent = [], [0]
        for reply in replies:
            reply, process = reply if isinstance(reply, tuple) else (reply, {})
            stdout = reply if isinstance(reply, bytes) else json.dumps(reply).encode() + b"\n"
            self.moves.append(tuple(navigator.next_move))
            self.spent.append(
                self.spent[-1] + (self.tokenizer.count(stdout) if self.tokenizer else 0)
            )
            parser = ReplyParser(self.roots, must_name_root=True, in_workspace=not self.single)
            operation, argument = navigator.next_move
            process = {"stderr": b"noise", "elapsed_ns": 1, "argument": argument, **process}
            navigator.observe(exchange(parser, operation, stdout, **process))
        assert navigator.next_move is None
        return navigation_row(navigator, 1)


@pytest.fixture(params=["full", "compact", "single"])
def space(request, tokenizer):
    return Space(request.param, tokenizer)


@pytest.fixture(params=["full", "compact"])
def workspace(request, tokenizer):
    return Space(request.param, tokenizer)


def test_a_failed_show_discovers_but_gives_no_evidence_and_its_cost_is_kept(space):
    row = space.replay(space.page(space.hit()), ({"status": "stale_source"}, {"return_code": 2}))
    assert (row.metadata_discovered, row.source_evidenced, row.stop_reason) == (1, 0, "exhausted")
    assert (row.evidence_cost_censored, row.usage.emitted_tokens) == (True, space.spent[2])
    assert space.last.turns[1].status == "stale_source"


@pytest.mark.parametrize(
    ("changes", "process"),
    [
        ({}, {"ending": "timeout", "return_code": None}),
        ({"lines": [line | {"text": line["text"].upper()} for line in LINES]}, {}),
        ({"lines": [LINES[0], LINES[2]]}, {}),
        ({"path": "y.rs"}, {}),
        ({"revision": None}, {}),
        ({"verified": False}, {}),
        ({"handle": "s:2"}, {}),
        ({"repository": "/elsewhere"}, {}),
        ({"padding": " x" * 600}, {}),
    ],
)
def test_a_doubtful_show_gives_no_evidence(space, changes, process):
    row = space.replay(space.page(space.hit()), (space.show(**changes), process))
    assert (row.source_evidenced, row.status) == (0, "incomplete")


@pytest.mark.parametrize("changes", [{"member": "b"}, {"repository": None}, {"member": "c"}])
def test_a_show_of_another_member_or_no_root_gives_no_evidence(workspace, changes):
    row = workspace.replay(workspace.page(workspace.hit()), workspace.show(**changes))
    assert row.source_evidenced == 0


def test_a_show_must_have_a_full_hits_revision(tokenizer):
    space = Space("full", tokenizer)
    assert space.replay(space.page(space.hit()), space.show(revision="r2")).source_evidenced == 0


@pytest.mark.parametrize(("revision", "status"), [("r1", "complete"), ("r2", "incomplete")])
def test_a_continuation_is_passed_back_verbatim_and_held_to_one_revision(space, revision, status):
    first, rest = space.show(LINES[:1], next="read:s:1@4"), space.show(LINES[1:], revision=revision)
    assert space.replay(space.page(space.hit()), first, rest).status == status
    assert space.moves[1:] == [("show", "s:1"), ("show", "read:s:1@4")]


def test_a_continuation_that_no_label_needs_is_not_followed(space):
    labels = [space.label(end=4), space.label("y.rs")]
    row = space.replay(space.page(space.hit()), space.show(LINES[:1], next="more"), labels=labels)
    assert (row.operations, row.source_evidenced) == (["search", "show"], 1)


def test_three_empty_pages_reach_the_page_limit(space):
    row = space.replay(*(space.page(next=f"s@{number}") for number in range(3)))
    assert space.moves == [("search", "first"), ("more", "s@0"), ("more", "s@1")]
    assert (row.stop_reason, row.evidence_cost_censored) == ("page_limit", True)


def test_endless_continuations_reach_the_call_limit(space):
    shows = [space.show(LINES[:1], next=f"read@{number}") for number in range(7)]
    row = space.replay(space.page(space.hit()), *shows)
    assert (row.stop_reason, row.tokens_to_complete_evidence) == ("call_limit", None)
    assert row.usage.emitted_tokens == space.spent[8]


def test_ranks_continue_across_pages(space):
    useless = [space.page(space.hit(path="y.rs"), next=f"s@{number}") for number in (1, 2)]
    row = space.replay(*useless, space.page(space.hit("s:3")), space.show())
    assert row.operations == ["search", "more", "more", "show"]
    assert (space.last.turns[-1].lead.rank, row.tokens_to_complete_evidence) == (3, space.spent[4])


def test_first_and_complete_evidence_have_their_own_costs(space):
    page = space.page(space.hit(), space.hit("s:2", "y.rs"))
    labels = [space.label(), space.label("y.rs")]
    row = space.replay(page, space.show(), space.show(path="y.rs"), labels=labels)
    assert [row.tokens_to_first_evidence, row.tokens_to_complete_evidence] == space.spent[2:]
    assert (row.evidence_cost_censored, row.usage.stderr_bytes) == (False, 15)


@pytest.mark.parametrize(
    ("changes", "satisfied"),
    [
        ({}, True),
        ({"relationships": []}, False),
        ({"truncated": True}, False),
        ({"subject": {"revision": "r2"}}, False),
        ({"subject": {"path": "y.rs"}}, False),
        ({"repository": "/elsewhere"}, False),
    ],
)
def test_context_must_be_about_the_hit_that_was_shown(space, changes, satisfied):
    replies = space.page(space.hit()), space.show(), space.context(**changes)
    row = space.replay(*replies, requires_ctx=True)
    assert (row.source_evidenced, row.context_satisfied) == (1, satisfied)
    assert row.status == ("complete" if satisfied else "incomplete")


def test_a_reply_that_is_not_json_is_counted_whole(space):
    row = space.replay((b"it broke\n", {"return_code": 1}))
    assert space.last.turns[0].status == "invalid_response"
    assert (row.usage.stdout_bytes, row.usage.emitted_tokens) == (9, space.spent[1])


def test_a_timeout_keeps_its_bytes_and_censors_the_cost(space):
    row = space.replay((b'{"hits', {"ending": "timeout", "return_code": None}))
    assert (space.last.turns[0].status, row.usage.stdout_bytes) == ("timeout", 6)
    assert row.usage.token_cost_censored


def test_without_a_tokenizer_costs_are_null_and_censored():
    space = Space("compact", None)
    row = space.replay(space.page(space.hit()), space.show())
    assert (row.status, row.tokens_to_complete_evidence) == ("complete", None)
    assert (row.evidence_cost_censored, row.usage.tokenizer) == (True, None)


def test_the_right_path_in_the_wrong_member_or_root_is_not_discovered(workspace):
    moved = workspace.page(workspace.hit(), members={"a": "/elsewhere"})
    for page in (workspace.page(workspace.hit(member="b")), moved):
        row = workspace.replay(page)
        assert (row.metadata_discovered, row.missed_evidence[0].path) == (0, "x.rs")


@pytest.mark.parametrize(
    ("hit", "members", "show"),
    [
        ({"file": "file:x.rs", "member": "a"}, {"a": "/w/a"}, {}),
        ({"file": "file:///w/a/x.rs"}, None, {}),
        ({"file": "file:///w/a/x.rs"}, None, {"path": None, "file": "file:///w/a/x.rs"}),
        ({"file": "file:///w/a/x.rs"}, None, {"revision": None, "content_revision": "r1"}),
    ],
)
def test_each_spelling_of_a_compact_hit_is_evidenced(tokenizer, hit, members, show):
    space = Space("compact", tokenizer)
    page = space.page({"handle": "s:1", **hit}, members=members)
    assert space.replay(page, space.show(**show)).status == "complete"


def test_one_path_labelled_in_two_members_takes_two_shows(workspace):
    page = workspace.page(workspace.hit(), workspace.hit("s:2", member="b"))
    labels = [workspace.label(), workspace.label(member="b", start=None, end=None)]
    row = workspace.replay(page, workspace.show(), workspace.show(LINES[:1], "b"), labels=labels)
    assert row.tokens_to_complete_evidence == workspace.spent[3]


def test_a_page_is_reserved_for_each_follow_up(workspace):
    row = workspace.replay(
        workspace.page(workspace.hit(), next="s@1"),
        workspace.show(),
        workspace.page(next="s@2"),
        workspace.page(workspace.hit("t:1", "y.rs"), next="t@1"),
        workspace.show(path="y.rs"),
        labels=[workspace.label(), workspace.label("y.rs")],
        followup_queries=["second"],
    )
    assert row.operations == ["search", "show", "more", "search", "show"]
    assert (workspace.moves[3], workspace.last.turns[3].ranks) == (("search", "second"), [1])


def test_a_path_is_decoded_once(space):
    page = space.page(space.hit(path="A.rs"), space.hit("s:2", "%2541.rs"))
    row = space.replay(page, space.show(path="%2541.rs"), labels=[space.label("%41.rs")])
    assert (space.moves[1], row.status) == (("show", "s:2"), "complete")


@pytest.mark.parametrize(("line", "discovered"), [(2, 0), (3, 1), (4, 0), ("3", 0)])
def test_a_single_roots_hit_must_overlap_and_only_lf_ends_a_line(tokenizer, line, discovered):
    space = Space("single", tokenizer)
    page = space.page(None, space.hit(None, start_line=line, end_line=line))
    assert space.replay(page, labels=[space.label(start=18)]).metadata_discovered == discovered


def test_recorded_calls_give_the_same_row_and_a_lost_one_is_noticed(space):
    row = space.replay(space.page(space.hit()), space.show())
    calls = [turn.exchange for turn in space.last.turns]
    follow_calls(again := space.navigator(), calls)
    assert navigation_row(again, 1) == row
    with pytest.raises(InputError, match="not those that the replay makes"):
        follow_calls(space.navigator(), calls[:1])
