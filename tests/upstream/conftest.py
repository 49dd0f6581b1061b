"""The drop-in commands, run in this process on a small project."""

import json
import tempfile
from pathlib import Path

import pytest

from tests.doubles.install import install_double
from tests.project import HITS, Project
from trufflebench.cli.dropins import scripts
from trufflebench.dropins import inputs


class Caller(Project):
    def __init__(self, root, capsys, caplog):
        super().__init__(root)
        self._capsys, self._caplog = capsys, caplog
        self.workspace = root / "space.toml"
        members = [f'[members.{name}]\npath = "corpora/{name}"\n' for name in ("alpha", "beta")]
        self.workspace.write_text('[workspace]\nname = "w"\n' + "".join(members))

    def double(self, name="pig", **script):
        return install_double(self.root / name, **{"hits": HITS, **script})

    def script(self, body, name="script"):
        """A shell script that also notes its arguments."""
        path = self.root / name
        path.write_text(f'#!/bin/sh\necho "$*" >> {self.root}/calls\n{body}\n')
        path.chmod(0o755)
        return path

    def minimal(self):
        source = (Path(__file__).parents[1] / "doubles/minimal.py").read_text()
        path = self.root / "minimal"
        path.write_text(f"#!/usr/bin/env -S python3 -IS\n{source}")
        path.chmod(0o755)
        return path

    @property
    def calls(self):
        return (self.root / "calls").read_text().splitlines()

    def main(self, command, *arguments):
        """Gives the exit code and the report, and keeps the warnings and errors in `said`."""
        self._caplog.clear()
        try:
            code = scripts.main(command.replace("_", "-"), list(map(str, arguments)))
        except SystemExit as usage_error:
            code = usage_error.code
        printed = self._capsys.readouterr()
        self.said = self._caplog.text + printed.err
        return code, json.loads(printed.out) if printed.out else None


@pytest.fixture
def caller(tokenizer, monkeypatch, capsys, caplog):
    monkeypatch.setattr(inputs, "required_tokenizer", lambda: tokenizer)
    with tempfile.TemporaryDirectory(prefix="tb-") as short:  # sockets lie below it
        root = Path(short).resolve()
        for variable in ("TRUFFLEBENCH_CACHE", "TRUFFLEBENCH_LOCKS", "XDG_CACHE_HOME"):
            monkeypatch.setenv(variable, str(root / "x"))
        monkeypatch.setenv("TRUFFLEPIG_SYSTEM_DIR", str(root / "router"))
        for variable in ("TRUFFLEPIG_SRC", "TRUFFLEPIG_SPOOL_DIR", "TRUFFLEPIG_INFERENCE_CONFIG"):
            monkeypatch.delenv(variable, raising=False)
        monkeypatch.delenv("TMPDIR", raising=False)
        monkeypatch.chdir(root)
        yield Caller(root, capsys, caplog)
