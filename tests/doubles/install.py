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
    "cold_searches lanes_on_by_default member_daemons preparations relationships search_seconds",
    "deadline_seconds faults search_faults show_faults ctx_faults",
)
CALL_FAULTS = (
    "hang wedge_daemon crash flood non_json non_utf8 json_array error exit_2_with_hits "
    "noisy_stderr timed_out budget_too_small"
)
FAULTS = {
    "faults": _names(
        "index_error index_unpublished index_empty always_warming foreign_daemon no_help",
        "lexical_fallback rerank_fallback ignores_lane_flags handshake_mismatch model_load_fails",
        "worker_on_cpu worker_wrong_uuid worker_dies worker_never_starts",
        "no_semantic_check checks_only_the_cpu wrong_cuda_vectors ignores_budget",
        "rescan_blocks foreign_member_daemon every_search_fails semantic_status_fails",
    ),
    "search_faults": _names(
        CALL_FAULTS,
        "escaping_paths malformed_hits warming warming_once skipped skipped_once",
        "unavailable unavailable_once other_member_timed_out daemon_dies",
        "vector_missing vectors_unreadable",
    ),
    "show_faults": _names(
        CALL_FAULTS,
        "unverified wrong_text wrong_member wrong_repository stale_source expired_result",
        "source_excluded",
    ),
    "ctx_faults": _names(
        CALL_FAULTS,
        "no_relationships truncated wrong_revision wrong_path wrong_member wrong_repository",
        "stale_result expired_result",
    ),
}


def install_double(path, **script) -> Path:
    """Write the double to `path`, with `script` embedded. Unknown keys and faults are refused.

    generation           1 to 6 (default 6, the newest): the dialect.
    hits                 {query: ["member/path:FIRST-LAST", ...]}; by its text without filters.
                         Other text finds nothing lexically, and --sem adds every other file.
                         From generation 2 a file's first hit is its only one. Outside a
                         workspace the member is the root directory's name.
    page_hits            Hits a page at most (default 10), and
    show_rows            rows a show (default 200). Replies also keep to their token budget.
    relationships        Edges in each `ctx` reply (default 1).
    search_seconds       Each search sleeps this long, or {query: seconds}. A refused one does not.
    deadline_seconds     From generation 5, a slower search exits 2 with timed_out (default 20).
    daemon_mib           Touched memory that the coordinator holds.
    rescan_seconds       The coordinator burns CPU this long; searches say "rescanning": true.
    call_spike_mib       Memory that each search holds for 0.3 s.
    index_spike_mib      The same for `index`.
    cold_searches        Uncached --sem searches that fail with semantic_loading once a worker
                         is up. A search that has to start the worker always fails that way.
    lanes_on_by_default  Both lanes run unless switched off.
    member_daemons       The coordinator starts a daemon for each member.
    preparations         [(ending, files embedded), ...] for a member's first preparations in a
                         cache. An ending is completed, superseded, capacity, hang, or an error.

    faults, a list for the whole run:
        index_error, index_unpublished, index_empty: exit 2; generation 0; no indexed files.
        always_warming: every search is `warming`.
        foreign_daemon: the coordinator runs a modified copy of the script, from the cache.
        lexical_fallback, rerank_fallback: that lane is `unavailable`, with exit 0.
        ignores_lane_flags: both lanes run despite --no-sem and --no-rerank.
        worker_on_cpu, worker_wrong_uuid: only the worker's status shows it.
        handshake_mismatch, model_load_fails: the status shows it, and lanes are `unavailable`.
        worker_dies: gone for good after the first search with scripted hits.
        worker_never_starts: unless the caller runs semantic-worker-serve.
        no_semantic_check, checks_only_the_cpu, wrong_cuda_vectors: how `semantic-check` ends.
        semantic_status_fails: `semantic status` exits 2.
        ignores_budget: replies are not cut to their budget.
        no_help: --help fails. every_search_fails: exit 2.
        rescan_blocks: no call is answered until the rescan is over.
        foreign_member_daemon: as foreign_daemon, for the coordinator's children.

    search_faults {query: fault}, and show_faults and ctx_faults {"member/path": fault}:
        hang, crash: half a reply, then sleep or SIGSEGV.
        wedge_daemon: hangs, as does every later call to that coordinator process, `stop` too.
        flood, non_json, non_utf8, json_array: bad stdout.
        error, timed_out, budget_too_small: exit 2 with {"error"}.
        exit_2_with_hits, noisy_stderr: a good reply, with exit 2 or with text on stderr.
    Search only:
        escaping_paths, malformed_hits: two, or four, bad hits precede the scripted ones.
        warming: exit 0, no hits. skipped, unavailable: the status of each lane that is on.
        These three have a form ending in _once, for the query's first search in a cache.
        vector_missing, vectors_unreadable: the two harmful meanings of `partial`.
        other_member_timed_out: the state of each member but home. daemon_dies: a good reply.
    Show only:
        unverified, wrong_text, wrong_member, wrong_repository: a false reply, with exit 0.
        stale_source, expired_result, source_excluded: that error.
    Ctx only:
        no_relationships, truncated: a true reply that does not give the whole context.
        wrong_revision, wrong_path, wrong_member, wrong_repository: another subject, with exit 0.
        stale_result, expired_result: that error.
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
