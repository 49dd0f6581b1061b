"""What is wrong with a tool's keys is said before any work."""

import pytest

from tests.project import Project
from tests.tools.made_up import COMMAND_BUILD, MCP_BUILD, arm
from trufflebench.execution.preflight import validate
from trufflebench.execution.selection import Request
from trufflebench.support.errors import InputError

GREP = '[builds.a]\nbaseline = "grep"\n'

FAULTS = {
    "{qeury} in builds.a is not a known placeholder. Did you mean 'query'?": (
        COMMAND_BUILD.replace('"{query}"', '"{query}", "{qeury}"') + arm()
    ),
    "search: has no {query}": COMMAND_BUILD.replace("{query}", "q") + arm(),
    "index: {query} is filled only in a search": COMMAND_BUILD.replace("{cache}", "{query}")
    + arm(),
    "files: {corpus} differs by corpus, but HOME is shared": (
        COMMAND_BUILD + 'shares_home = true\nfiles = { rc = "{corpus}" }\n' + arm()
    ),
    "binary: would never run": COMMAND_BUILD.replace("{binary}", "rg") + arm(),
    "output: is missing": COMMAND_BUILD.replace('output = "lines"', "") + arm(),
    "'json' is no format": COMMAND_BUILD.replace('"lines"', '"json"') + arm(),
    "is not a JMESPath expression": MCP_BUILD.replace("results[*]", "results[") + arm(),
    "should be a list of arguments": COMMAND_BUILD + 'stop = "tool stop"\n' + arm(),
    'server: needs tool = "mcp"': COMMAND_BUILD + 'server = ["x"]\n' + arm(),
    "budget would never be sent: builds.a has no {budget}": COMMAND_BUILD + arm("budget = 500"),
    "limit would never be sent": COMMAND_BUILD + arm("limit = 5"),
    "depth would never be sent": COMMAND_BUILD + arm("params = { depth = 2 }"),
    'the shell line has no "$@"': (
        COMMAND_BUILD.replace('"{binary}", "search"', '"sh", "-c", "find $0"')
        + arm('args = ["-v"]')
    ),
    "the script of ripgrep, which takes none": '[builds.a]\ntool = "ripgrep"\n'
    + arm('args = ["-w"]'),
    "an MCP call has none": MCP_BUILD + arm('args = ["-v"]'),
    "semantic is for trufflepig alone": COMMAND_BUILD + arm('semantic = true\nprovider = "cpu"'),
    "HOME is set by the runner": COMMAND_BUILD + arm('env = { HOME = "/x" }'),
    "no tool 'ripgerp'. Did you mean 'ripgrep'?": '[builds.a]\ntool = "ripgerp"\n' + arm(),
    "source needs artifact and build": (
        COMMAND_BUILD.replace('binary = "tool"', 'source = "."\nrevision = "main"') + arm()
    ),
    'search is for other tools. Add tool = "command"': GREP + 'search = ["x"]\n' + arm(),
    "--budget is given by the runner. Use the arm's `budget`": GREP + arm('args = ["--budget=9"]'),
    "is 2000, but the manifest's limits.maximum_output_tokens_per_call is 900": (
        GREP + arm("budget = 2000")
    ),
    "navigation needs the verbs ctx, more": 'workloads = ["navigation"]' + MCP_BUILD + arm(),
    "searches one corpus at a time": 'scope = "all"' + MCP_BUILD + arm(),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named(tmp_path, monkeypatch, message):
    monkeypatch.setenv("TRUFFLEBENCH_CACHE", str(tmp_path / "cache"))
    project = Project(tmp_path / "project")
    for name in ("tool", "server"):
        (project.root / name).write_text("#!/bin/sh\n")
    project.configure(FAULTS[message])
    with pytest.raises(InputError) as refusal:
        validate(Request(project.config))
    assert message in str(refusal.value)
