import pytest

from tests.trials.endpoint import serving
from trufflebench.record.journal import Journal
from trufflebench.sandbox.interface import ContainerConfig, Spec
from trufflebench.sandbox.local import LocalBackend
from trufflebench.workloads.trials.budget.ledger import Budget
from trufflebench.workloads.trials.shell import Shell, ShellTool


@pytest.fixture
def endpoint():
    with serving() as endpoint:
        yield endpoint


@pytest.fixture(scope="session")
def bare_sandbox():
    """The real probe with no container, for commands that the tests themselves choose."""
    with LocalBackend().start(Spec([], {}, ContainerConfig())) as sandbox:
        yield sandbox


@pytest.fixture
def open_tool(tmp_path, bare_sandbox, tokenizer):
    """Its corpus is `tmp_path`, and its events go to `tmp_path / "arm"`."""

    def open_tool(redact=bytes, answer_seconds=0, **limits):
        shell, journal = Shell(bare_sandbox, str(tmp_path), lambda: None), Journal(tmp_path / "arm")
        ledger = tmp_path / "ledger"
        return ShellTool(
            "B01", shell, Budget(**limits), tokenizer, journal, ledger, answer_seconds, redact
        )

    return open_tool
