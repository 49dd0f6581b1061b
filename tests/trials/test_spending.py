import pytest

from trufflebench.record.journal import Journal
from trufflebench.workloads.trials.events import ModelTurn, ModelUsage, TrialEnd
from trufflebench.workloads.trials.spending import Spending


@pytest.fixture
def arms(tmp_path):
    return [Journal(tmp_path / name) for name in "ab"]


def spend(journal, number, tokens, outcome="answered"):
    usage = tokens and ModelUsage(prompt_tokens=tokens - 1, completion_tokens=1)
    said = {"text": None, "calls": [], "finish_reason": None, "seconds": 1, "retries": 0}
    with journal.at(pass_number=number):
        journal.event(ModelTurn(trial="A01", usage=usage, **said))
        journal.event(TrialEnd(trial="A01", outcome=outcome))


def test_every_arm_and_every_lost_try_counts_once(arms):
    spending = Spending([it.directory for it in arms], 1000)
    spend(arms[0], 1, 400, "endpoint_error")
    spend(arms[1], 2, 599)
    assert [spending.why_stop(), spending.why_stop()] == [None, None]
    spend(arms[0], 3, 1)
    assert "have used 1,000 model tokens" in spending.why_stop()


def test_a_limit_that_cannot_be_kept_stops_the_run(arms):
    spending = Spending([it.directory for it in arms], 1000)
    spend(arms[0], 1, None, "crashed")
    assert spending.why_stop() is None
    spend(arms[0], 2, None)
    assert "A01 reported no model tokens" in spending.why_stop()
