"""What each verb answers, the same in the daemon and with --no-daemon."""

from trufflebench.baseline.arguments import ParsedCall
from trufflebench.baseline.client import Reply
from trufflebench.baseline.verbs.context import context
from trufflebench.baseline.verbs.indexing import index, status
from trufflebench.baseline.verbs.search import more, search
from trufflebench.baseline.verbs.show import show
from trufflebench.baseline.workspace import open_workspace

_VERBS = {
    "index": index,
    "status": status,
    "search": search,
    "more": more,
    "show": show,
    "ctx": context,
}


def answer(call: ParsedCall) -> Reply:
    if call.verb.startswith("semantic"):
        from trufflebench.baseline.verbs.semantic import semantic  # lexical calls never compile it

        return semantic(call, open_workspace(call))
    return _VERBS[call.verb](call, open_workspace(call))
