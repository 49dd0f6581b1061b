"""Whose fault a failed compile is. Only the commit's own may be skipped."""

import pytest

from trufflebench.builds.cargo import CompileError, CompileLog
from trufflebench.builds.jobs import whole_lines
from trufflebench.support.errors import InputError
from trufflebench.support.progress import Step

NOT_COMPILED = "error: could not compile `trufflepig`"


@pytest.mark.parametrize(
    ("fails_online", "output", "kind"),
    [
        (True, "error: cannot update the lock file because --locked was passed", CompileError),
        (True, "error: failed to parse manifest at `/source/Cargo.toml`", CompileError),
        (True, "error: unclosed table, expected `]`\n --> Cargo.toml:1:9", CompileError),
        (True, "error: failed to get `itoa`\n[7] Couldn't connect to server", InputError),
        (True, "", InputError),
        (False, f"error[E0425]: cannot find value `oops`\n{NOT_COMPILED}", CompileError),
        (False, f'12 |     oops("Permission denied");\n{NOT_COMPILED}', CompileError),
        (False, f"{NOT_COMPILED}\n(signal: 9, SIGKILL: kill)", InputError),
        (False, f"error: No space left on device (os error 28)\n{NOT_COMPILED}", InputError),
        (False, "   Compiling trufflepig v0.1.0", InputError),
    ],
)
def test_only_cargos_own_complaint_blames_the_commit(fails_online, output, kind):
    log = CompileLog(Step(), "commit c", "toolchain")
    log.add(output)
    assert type(log.fetch_failure() if fails_online else log.compile_failure()) is kind


def test_a_line_that_arrives_in_pieces_is_read_whole():
    chunks = ["error[E0425]", ": oops\nNo space", " left\n", "end"]
    assert list(whole_lines(chunks)) == ["error[E0425]: oops\n", "No space left\n", "end"]
