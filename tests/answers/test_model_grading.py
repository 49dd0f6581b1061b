import json
import re
from http.server import BaseHTTPRequestHandler

import pytest

from tests.doubles.loopback import serving_http
from trufflebench.workloads.trials.answers.rubrics import rubric
from trufflebench.workloads.trials.answers.scores import load_scores

KEY = "sk-not-a-real-key"


class Judge(BaseHTTPRequestHandler):
    """Gives an answer what it says that it is worth, unless the server's `odd` has a reply."""

    def do_POST(self):
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        worth = re.search(r"is worth (\d)", str(messages))
        self.server.asked += [messages] if worth else []
        fair = json.dumps({"assessment": f"Sent {KEY}.", "score": int(worth[1]) if worth else 0})
        reply = self.server.odd(str(messages)) or f"```json\n{fair}\n```"
        self.send_response(reply if isinstance(reply, int) else 200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": reply}}]}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def judge(command, run, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", KEY)
    with serving_http(Judge) as server:

        def grade(odd=lambda _: None):
            server.asked, server.odd = [], odd
            flags = ["--base-url", f"http://127.0.0.1:{server.server_port}/v1", "--model", "judge"]
            return command("answers", "grade", run, *flags, "--api-key-variable", "JUDGE_KEY")

        server.grade = grade
        yield server


def test_an_unusable_reply_is_no_score_and_is_asked_for_again(judge, run, effect_of):
    unusable = {
        "Task 0 is worth 1": "I would give it a 3.",
        "Task 0 is worth 3": '{"score": 5}',
        "Task 1 is worth 1": '{"score": true}',
        "Task 1 is worth 3": '{"score": 2.5}',
        "Task 2 is worth 1": '{"score": 4} or rather {"score": 1}',
        "Task 2 is worth 3": '{"score": 4, "score": 1}',
        "Task 3 is worth 1": 400,
    }
    code, _, _ = judge.grade(lambda it: next((unusable[k] for k in unusable if k in it), None))
    assert (code, effect_of(run)["unscored_trials"]) == (1, 7)
    assert all(it[0]["content"].startswith(rubric()) for it in judge.asked)
    assert not re.search(r"truffle|ordinary|bm25|\b[AB]\d\d", str(judge.asked))

    assert (judge.grade()[0], len(judge.asked)) == (0, 7)
    row = effect_of(run)["rows"]["score"]
    assert (row["difference"], row["label"]) == (2, "model-graded")
    assert json.loads((run / "agent_result.json").read_text())["grading_model"] == "judge"
    assert not any(KEY in it.read_text() for it in run.iterdir() if it.is_file())


def test_grading_goes_on_where_a_lost_endpoint_stopped_it(judge, run):
    code, _, said = judge.grade(lambda _: 401 if len(judge.asked) > 4 else None)
    assert (code, len(load_scores(run))) == (2, 4)
    assert "The scores so far are kept" in said
    assert (judge.grade()[0], len(judge.asked), len(load_scores(run))) == (0, 8, 12)
