import hashlib
import json

import pytest

from trufflebench.tasks.task import Label, Task
from trufflebench.workloads.trials.events import ToolCall
from trufflebench.workloads.trials.verbatim import verbatim_evidence

HEAD = "fn greet(name: &str) -> Café {"
BODY = 'print!("hello\\t{}", name);'
LABELLED = (
    f"{HEAD}\r\n\t{BODY}\r\n    log_it(name);\n    return None;\n}}\n".encode()
    + b"x = 'caf\xe9 noir'\n"
)
SOURCE = b"log_it(name);\n" + LABELLED + b"fn unlabelled() {}\n"


def call(stdout, command="cat file", tokens=10, stderr=""):
    return ToolCall.model_construct(command=command, stdout=stdout, stderr=stderr, tokens=tokens)


def evidence(*calls, span=LABELLED):
    start, digest = SOURCE.rindex(span), hashlib.sha256(SOURCE).hexdigest()
    label = Label("alpha", "src/door lock.rs", digest, (start, start + len(span)))
    return verbatim_evidence(Task("door", "open a door", [label]), {digest: SOURCE}, calls)


@pytest.mark.parametrize("line", [HEAD, f"\t{BODY}"])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda line: line,
        lambda line: f"before\n{line}\r\nafter",
        lambda line: f"src/a.rs:12:{line}\n",
        lambda line: f"src/a.rs-12-{line}\n",
        lambda line: f"src/a.rs:{line}\n",
        lambda line: f"    12\t{line}\n",
        lambda line: json.dumps({"lines": [{"text": f"{line}\r\n"}]}),
        lambda line: json.dumps({"snippet": f"x\n{line}\ny"}, ensure_ascii=False),
        lambda line: json.dumps({"path": "a", "text": line, "more": "x"})[4:-5],
    ],
)
def test_a_line_counts_alike_in_every_wrapping(line, wrap):
    found = evidence(call(wrap(line)))
    assert (found.lines_seen, found.lines_total, found.line_recall) == (1, 2, 0.5)


@pytest.mark.parametrize(
    "calls",
    [
        [call("}\n    return None;\n")],
        [call("log_it(name);\n")],  # the file has it outside the label too
        [call("fn unlabelled() {}\n")],
        [call(HEAD[:-3])],
        [call(f"pub {HEAD}\n{BODY} // elsewhere\n")],
        [call(f"{HEAD}\n", f"echo '{HEAD}'")],
        [call(f"{BODY}\n", f"echo {json.dumps(BODY)}")],
        [call("", f"echo '{HEAD}' > /tmp/x"), call(f"{HEAD}\n", "cat /tmp/x")],
    ],
)
def test_what_does_not_show_that_the_place_was_read_earns_nothing(calls):
    found = evidence(*calls)
    assert (found.lines_seen, found.labels_seen, found.tokens_to_first_line) == (0, 0, None)


def test_tokens_are_counted_through_the_call_that_delivered():
    calls = [
        call("no", tokens=5),
        call(HEAD, tokens=20),
        call("", stderr=BODY, tokens=300),
        call(HEAD),
    ]
    found = evidence(*calls)
    assert (found.tokens_to_first_line, found.tokens_to_all_lines, found.labels_whole) == (
        25,
        325,
        1,
    )


def test_a_line_that_was_read_still_counts_once_the_agent_quotes_it():
    assert evidence(call(HEAD), call(HEAD, f"rg -F '{HEAD}'")).lines_seen == 1


@pytest.mark.parametrize(
    ("output", "lines"),
    [
        (f"./src/a.rs:2:{HEAD}", 1),
        (f"2:{HEAD}", 1),
        (f"src/door lock.rs:{HEAD}", 1),
        (f"{HEAD}\n{BODY}", 2),
        (json.dumps({"query": HEAD, "error": f"no such symbol: {HEAD}"}), 0),
    ],
)
def test_a_line_that_the_agent_searched_for_counts_once_it_comes_from_a_file(output, lines):
    assert evidence(call(output, f"rg -F '{HEAD}'")).lines_seen == lines


def test_a_label_of_trivial_lines_has_no_recall():
    found = evidence(call(SOURCE.decode("latin-1")), span=b"    return None;\n}\n")
    assert (found.line_recall, found.labels_total, found.tokens_to_all_lines) == (None, 0, None)
