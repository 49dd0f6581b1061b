"""Writes executable copies of the trufflepig double, each with its own script."""

import functools
import marshal
from importlib.util import MAGIC_NUMBER
from pathlib import Path

# Compiling the double would be half of each call's cost, so it comes compiled, with its source for
# a Python of another version.
LAUNCHER = """#!/usr/bin/env -S python3 -IS
import gc, marshal
from _frozen_importlib_external import MAGIC_NUMBER
gc.disable()
SCRIPT = {script!a}
exec(marshal.loads({code!a}) if MAGIC_NUMBER == {magic!a} else {source!a})
"""


@functools.cache
def _program():
    source = Path(__file__).with_name("trufflepig.py").read_text()
    code = marshal.dumps(compile(source, "doubles/trufflepig.py", "exec"))
    return {"source": source, "code": code, "magic": MAGIC_NUMBER}


def _names(*lines):
    return set(" ".join(lines).split())


KEYS = _names(
    "generation hits page_hits show_rows daemon_mib rescan_seconds call_spike_mib index_spike_mib",
    "cold_searches lanes_on_by_default member_daemons preparations search_seconds",
    "growth_mib deadline_seconds faults search_faults show_faults",
)
CALL_FAULTS = "hang wedge_daemon crash flood non_utf8 error noisy_stderr"
FAULTS = {
    "faults": _names(
        "index_error always_warming every_search_fails foreign_daemon foreign_member_daemon",
        "rescan_blocks lexical_fallback unconfigured_embedder worker_dies wrong_cuda_vectors",
        "finds_nothing new_wording",
    ),
    "search_faults": _names(
        CALL_FAULTS,
        "escaping_paths malformed_hits warming warming_once other_member_timed_out daemon_dies",
        "breaks_for_good",
    ),
    "show_faults": _names(CALL_FAULTS, "wrong_text"),
}


def install_double(path, **script) -> Path:
    """Write the double to `path`, with `script` embedded. Unknown keys and faults are refused.

    generation           1 to 6 (default 6, the newest): the dialect.
    hits                 {query: ["member/path:FIRST-LAST", ...]}; by its text without filters.
                         Other text finds nothing lexically, and --sem adds every other file.
                         A rehearsal's corpora are really searched, for the exact text.
                         From generation 2 a file's first hit is its only one. Outside a
                         workspace the member is the root directory's name.
    page_hits            Hits a page at most (default 10), and
    show_rows            rows a show (default 200). Replies also keep to their token budget.
    search_seconds       Each search sleeps this long, or {query: seconds}. A refused one does not.
    deadline_seconds     From generation 5, a slower search exits 2 with timed_out (default 20).
    daemon_mib           Touched memory that the coordinator holds.
    rescan_seconds       The coordinator burns CPU this long; searches say "rescanning": true.
    call_spike_mib       Memory that each search holds for 0.3 s.
    index_spike_mib      The same for `index`.
    growth_mib           Each search holds that much more than the one before it, in one cache.
    cold_searches        Uncached --sem searches that fail with semantic_loading once a worker
                         is up. A search that has to start the worker always fails that way.
    lanes_on_by_default  Both lanes run unless switched off.
    member_daemons       The coordinator starts a daemon for each member.
    preparations         [(ending, files embedded), ...] for a member's first preparations in a
                         cache. An ending is completed, hang, or an error.

    faults, a list for the whole run:
        index_error, every_search_fails: that verb exits 2.
        finds_nothing: a rehearsal's searches have no hits either.
        always_warming: every search is `warming`.
        foreign_daemon: the coordinator runs a modified copy of the script, from the cache.
        foreign_member_daemon: the same, for the coordinator's children.
        rescan_blocks: no call is answered until the rescan is over.
        lexical_fallback: the semantic lane is `unavailable`, with exit 0.
        unconfigured_embedder: the same, for a reason that --format lines does not print.
        new_wording: a semantic lane that ran says `complete`, which no real build has said yet.
        worker_dies: the worker is gone for good after the first search with scripted hits.
        wrong_cuda_vectors: `semantic-check` fails on a card.

    search_faults {query: fault} and show_faults {"member/path": fault}:
        hang, crash: half a reply, then sleep or SIGSEGV.
        wedge_daemon: hangs, as does every later call to that coordinator process, `stop` too.
        flood, non_utf8: bad stdout.
        error: exit 2 with {"error"}.
        noisy_stderr: a good reply, with text on stderr.
    Search only:
        escaping_paths, malformed_hits: two, or four, bad hits precede the scripted ones.
        warming: exit 0, no hits. warming_once: only for the query's first search in a cache.
        other_member_timed_out: the state of each member but home.
        daemon_dies: the coordinator ends, and the reply is good.
        breaks_for_good: this search exits 2, as does every later one in that cache.
    Show only:
        wrong_text: false source, with exit 0.

    A fault that only changes a reply needs no process: add a row to a table in tests/subject.
    """
    unknown = set(script) - KEYS
    for key, known in FAULTS.items():
        given = script.get(key, ())
        unknown |= set(given.values() if isinstance(given, dict) else given) - known
    if unknown:
        raise ValueError(f"the double knows no key or fault named {sorted(unknown)}")
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(LAUNCHER.format(script=script, **_program()))
    path.chmod(0o755)
    return path
