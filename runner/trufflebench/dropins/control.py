"""Calls that belong to no task, and count in no total: indexing, and questions of state."""

from trufflebench.record.events import Call
from trufflebench.sandbox.interface import Sandbox
from trufflebench.subjects.failures import describe_failure
from trufflebench.subjects.trufflepig.control import CONTROL_BUDGET
from trufflebench.subjects.trufflepig.replies import IndexStatus, RawReply, read_reply
from trufflebench.support.errors import ArmError

CONTROL_SECONDS = 60

_ROOT_INDEX_SECONDS = 120


def run_call(sandbox: Sandbox, argv: list[str], verb: str, timeout: float) -> Call:
    return Call(**dict(sandbox.run(argv, timeout)), operation=verb, budget=CONTROL_BUDGET)


def index_calls(sandbox: Sandbox, usual: list[str], roomy: list[str], timeout: float) -> list[Call]:
    """A reply that outgrows the usual budget is no failure to index, so that is asked again."""
    call = run_call(sandbox, usual, "index", timeout)
    if call.return_code and b"budget_too_small" in call.stdout + call.stderr:
        return [call, run_call(sandbox, roomy, "index", timeout)]
    return [call]


def index_problem(call: Call) -> str | None:
    if call.return_code != 0 or read_reply(call, RawReply)[0] == "error":
        return describe_failure(call)
    _, status = read_reply(call, IndexStatus)
    return (
        "index exited with 0, but published nothing" if status and not status.generation else None
    )


def index_root(sandbox: Sandbox, prefix: list[str]) -> None:
    roomy = [*prefix, "--budget", str(CONTROL_BUDGET), "index"]
    calls = index_calls(sandbox, [*prefix, "index"], roomy, _ROOT_INDEX_SECONDS)
    if problem := index_problem(calls[-1]):
        raise ArmError(f"{prefix[0]}: {problem}. No task was run.")
