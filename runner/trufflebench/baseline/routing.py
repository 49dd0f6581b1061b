"""Where a call goes when no running daemon has taken it."""

import site
from pathlib import Path

from trufflebench.baseline.arguments import ParsedCall, parse_call
from trufflebench.baseline.client import Reply, ask_daemon
from trufflebench.baseline.replies import about_reply, error_reply, whole_reply


def route(ranker: str, arguments: list[str]) -> Reply:
    call = None
    try:
        call = parse_call(ranker, arguments, Path.cwd())
        return _route(call, arguments)
    except Exception as error:
        return error_reply(error, call)


def _route(call: ParsedCall, arguments: list[str]) -> Reply:
    if call.verb in ("help", "version"):
        return about_reply(call)
    # The shebang's -S left site-packages out. They go after this archive, whose modules so win.
    site.main()
    # Each route imports only its own modules: in a zipapp, an import is a compilation.
    if call.verb == "stop":
        reply = ask_daemon(str(call.state_directory), arguments)
        return reply or whole_reply({"status": "not_running"}, call.budget)
    if call.verb == "semantic worker status":
        return ask_daemon(str(call.state_directory), arguments) or _answer_here(call)
    if call.verb == "serve":
        from trufflebench.baseline.daemon import serve

        serve(call.ranker, call.state_directory)
        return 0, b"", b""
    if call.no_daemon:
        return _answer_here(call)
    from trufflebench.baseline.launcher import ask_or_start_daemon
    from trufflebench.baseline.workspace import open_workspace

    open_workspace(call)  # refuses a cache inside the corpus before the daemon writes there
    return ask_or_start_daemon(call, arguments)


def _answer_here(call: ParsedCall) -> Reply:
    from trufflebench.baseline.verbs import answer

    return answer(call)
