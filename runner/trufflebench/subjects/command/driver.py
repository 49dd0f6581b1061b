"""Setting any tool up in one sandbox, and running its commands or its server there."""

import base64
import hashlib
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from trufflebench.record.events import Call, Execution
from trufflebench.record.run import Param
from trufflebench.sandbox.connection import Place
from trufflebench.sandbox.interface import Mount
from trufflebench.scoring.replies import Exchange, Failure
from trufflebench.sources.contents import Fingerprint
from trufflebench.sources.tree import make_world_readable
from trufflebench.subjects.adapter import AgentCall
from trufflebench.subjects.client import Client, Request, check_indexing_step
from trufflebench.subjects.command.definition import PER_SEARCH, Definition
from trufflebench.subjects.command.mcp import McpServers
from trufflebench.subjects.command.needs import Supplies
from trufflebench.subjects.command.options import Output
from trufflebench.subjects.command.parser import UNREADABLE, OutputParser, excerpt_for_people
from trufflebench.subjects.command.placeholders import fill, fill_json, names_in
from trufflebench.subjects.command.reading import read_hit, starts_past_the_end
from trufflebench.subjects.setup import Layout, Setup
from trufflebench.subjects.subject import HIT_LIMIT, PAGE_BUDGET
from trufflebench.support import progress
from trufflebench.support.documents import quoted
from trufflebench.support.errors import ArmError
from trufflebench.support.tokens import Tokenizer

_HITS_CHECKED = 50
_FIRST_QUERY = "return"
# Tools keep their indexes in any of these, so all lie in what is kept from indexing.
_KEPT_DIRECTORIES = {
    "HOME": "home",
    "XDG_CACHE_HOME": "home/.cache",
    "XDG_CONFIG_HOME": "home/.config",
    "XDG_DATA_HOME": "home/.local/share",
}


@dataclass(frozen=True)
class _Corpus:
    values: Mapping[str, Param]  # of the placeholders that do not change with the search
    variables: Mapping[str, str]
    gave_hits: Path  # a mark in the kept index: its first search found something


def install(
    setup: Setup, layout: Layout, hit_limit: int | None
) -> Callable[[Client], "ToolDriver"]:
    definition = Definition.model_validate(setup.arm.build.definition)
    supplies, search = Supplies.model_validate(setup.settings), setup.arm.search
    values: dict[str, Param] = {**(definition.params or {}), **search.params}
    values |= {"binary": layout.binary, "provider": setup.arm.provider or "cpu"}
    values["limit"] = hit_limit or HIT_LIMIT
    if supplies.script:
        values["script"] = layout.give("script", base64.b64decode(supplies.script), executable=True)
    for name, folder in supplies.models.items():
        values[f"models.{name}"] = layout.mount(Mount(folder, f"/models/{name}"))
    corpora = {name: _set_up(name, definition, setup, layout, values) for name in layout.roots}
    return lambda client: ToolDriver(client, setup, layout, definition, corpora)


def _set_up(
    corpus: str, definition: Definition, setup: Setup, layout: Layout, shared: Mapping[str, Param]
) -> _Corpus:
    """Each corpus gets directories of its own, except for a HOME that the tool shares."""
    short_name = hashlib.sha256(corpus.encode()).hexdigest()[:8]  # a socket's path is limited
    on_host, inside = layout.cache_on_host / short_name, f"{layout.cache}/{short_name}"
    owner = "shared" if definition.shares_home else short_name  # of the kept directories
    kept = layout.cache_on_host / owner
    for folder in (on_host / "cache", *(kept / it for it in _KEPT_DIRECTORIES.values())):
        folder.mkdir(parents=True, exist_ok=True)
    if definition.writes_to_corpus:
        layout.roots[corpus] = f"{inside}/{corpus}"
        if not (on_host / corpus).exists():  # otherwise the kept index holds it
            shutil.copytree(layout.roots_on_host[corpus], on_host / corpus, symlinks=True)
            make_world_readable(on_host / corpus)  # a snapshot's files are read-only
    values = {**shared, "corpus": layout.roots[corpus], "cache": f"{inside}/cache"}
    for path, text in (definition.files or {}).items():
        file = kept / "home" / path
        if not file.resolve().is_relative_to(kept.resolve()):
            raise ArmError(f"the tool turned ~/{path} into a link that leaves its HOME")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(fill(text, values).encode())
    stated = {**(definition.env or {}), **setup.arm.search.env}
    variables = {name: fill(it, values) for name, it in stated.items()}
    variables |= {name: f"{layout.cache}/{owner}/{it}" for name, it in _KEPT_DIRECTORIES.items()}
    variables["CUDA_VISIBLE_DEVICES"] = setup.arm.gpu_uuid or ""
    return _Corpus(values, variables, on_host / ".gave-hits")


class ToolDriver:
    embeds = False

    def __init__(
        self,
        client: Client,
        setup: Setup,
        layout: Layout,
        definition: Definition,
        corpora: Mapping[str, _Corpus],
    ) -> None:
        self._client, self._setup, self._layout = client, setup, layout
        self._definition, self._corpora = definition, corpora
        self._servers = McpServers(client, definition.call.name) if definition.call else None
        used = definition.uses(PER_SEARCH) | set(names_in(setup.arm.search.args))
        self._takes_budget = "budget" in used

    def make_calls(
        self, requests: Sequence[Request], timeout: float, total_seconds: float | None = None
    ) -> list[Call]:
        if requests[0].verb == "show":
            roots = self._layout.roots_on_host
            return [read_hit(it, roots[it.corpus], self._tokenizer) for it in requests]
        return [
            Call(
                **dict(execution),
                operation=it.verb,
                argument=it.argument,
                budget=it.budget if self._takes_budget else None,
                corpus=it.corpus,
            )
            for it, execution in zip(requests, self._search(requests, timeout), strict=True)
        ]

    def check_reply(self, exchange: Exchange) -> None:
        call = exchange.call
        if call.operation == "search" and (problem := self._why_unusable(exchange)):
            detail = f"for the query {quoted(call.argument)}, {problem}"
            self._client.journal.check("replies", False, detail, otherwise=ArmError)

    def index(self, fingerprints: Mapping[str, Fingerprint]) -> None:
        """Indexing includes a first search, since many tools make their index only then."""
        seconds = self._setup.timeouts.index_seconds
        for corpus, own in self._corpora.items():
            with progress.step(f"{self._client.journal.name}: indexing {corpus}"):
                self._run_step("index", self._definition.index, corpus, seconds)
                first = self._first_search(corpus, seconds)
                if isinstance(first.reply, Failure):
                    raise ArmError(f"{corpus}: {first.reply.cause}")
                if first.page and first.page.hits:
                    own.gave_hits.touch()
                self._run_step("stop", self._definition.stop, corpus, seconds)

    def check_card(self) -> None:
        """The tool has no check of its own for a card."""

    def embed(self, measuring: AbstractContextManager[None]) -> None:
        """Any embedding is part of its indexing."""

    def check_index(self, fingerprints: Mapping[str, Fingerprint]) -> None:
        """The tool cannot list its index, so this checks that the copy still gives some hit."""
        for corpus in (name for name, it in self._corpora.items() if it.gave_hits.exists()):
            page = self._first_search(corpus, self._setup.timeouts.call_seconds).page
            if page and not page.hits:
                detail = (
                    f"{corpus} gave hits for {_FIRST_QUERY!r} as it was indexed, and gives none "
                    "from the index's copy. Keep the index in {cache} or HOME. If it holds their "
                    "absolute paths, use `--sandbox docker`, where those never change."
                )
                self._client.journal.check("index", False, detail, otherwise=ArmError)

    def model_problem(self) -> str | None:
        return None

    def prove(self, when: str) -> None:
        """The tool does not report its own state, so there is nothing to check."""

    def agent_call(
        self, typed: Sequence[str], corpus: str, budgets: Mapping[str, int], allowance: int
    ) -> AgentCall:
        raise ArmError("trials need trufflepig")

    @cached_property
    def _tokenizer(self) -> Tokenizer | None:
        return Tokenizer(self._setup.vocabulary) if self._setup.vocabulary else None

    def _first_search(self, corpus: str, seconds: float) -> Exchange:
        budget = self._setup.arm.search.budget or PAGE_BUDGET
        parser = OutputParser(self._definition.output or Output(), self._layout.roots)
        [call] = self.make_calls([Request("search", _FIRST_QUERY, corpus, budget)], seconds)
        self.check_reply(first := Exchange(self._client.keep(call), parser))
        return first

    def _search(self, requests: Sequence[Request], timeout: float) -> list[Execution]:
        definition, sandbox = self._definition, self._client.sandbox
        if self._servers and definition.call and definition.server:
            for corpus in {it.corpus for it in requests} - sandbox.servers:
                argv = [fill(it, self._corpora[corpus].values) for it in definition.server]
                self._servers.start(corpus, argv, self._place(corpus), self._setup.warmup_seconds)
            arguments = definition.call.arguments
            calls = [(it.corpus, fill_json(arguments, self._values(it))) for it in requests]
            return self._servers.call_together(calls, timeout)
        template = _with_args(definition.search or [], self._setup.arm.search.args)
        commands = [_command(template, self._values(it)) for it in requests]
        return sandbox.run_together(commands, timeout, [self._place(it.corpus) for it in requests])

    def _values(self, search: Request) -> dict[str, Param]:
        own = self._corpora[search.corpus].values
        return {**own, "query": search.argument, "budget": search.budget}

    def _place(self, corpus: str) -> Place:
        own, inherited = self._corpora[corpus], self._client.sandbox.environment
        directory = fill(self._definition.cwd or "{corpus}", own.values)
        path = os.pathsep.join([*self._setup.programs, inherited["PATH"]])
        return Place(
            os.path.join(self._layout.roots[corpus], directory),
            {**inherited, **own.variables, "PATH": path},
        )

    def _run_step(self, step: str, words: list[str] | None, corpus: str, seconds: float) -> None:
        if words is None:
            return
        argv = [fill(it, self._corpora[corpus].values) for it in words]
        [ran] = self._client.sandbox.run_together([argv], seconds, [self._place(corpus)])
        call = self._client.keep(Call(**dict(ran), operation=step, argument=corpus, budget=None))
        check_indexing_step(call, corpus)

    def _why_unusable(self, search: Exchange) -> str | None:
        reply = search.reply
        if isinstance(reply, Failure):
            is_fatal = reply.status in (UNREADABLE, "server_ended", "not_started")
            return reply.cause if is_fatal else None
        for hit in search.page.hits[:_HITS_CHECKED] if search.page else ():
            assert hit.location
            corpus, path = hit.location.corpus, os.fsdecode(hit.location.path)
            root = self._layout.roots_on_host[corpus]
            if not _is_entry(root / path):
                fault = f"is no file of {corpus}"
            elif hit.lines and starts_past_the_end(root, hit.location.path, hit.lines[0]):
                fault = f"starts at line {hit.lines[0]}, past its end. Check that it is no offset"
            else:
                continue
            began = excerpt_for_people(search.call.stdout)
            return f"the hit {quoted(path)} {fault}. The output began: {began}"
        return None


def _is_entry(path: Path) -> bool:
    return os.path.lexists(path) and not os.path.isdir(path)


def _with_args(search: list[str], args: list[str]) -> list[str]:
    """An arm's arguments go at the end, or before `--`, after which nothing is an option."""
    at = search.index("--") if "--" in search else len(search)
    return [*search[:at], *args, *search[at:]]


def _command(template: list[str], values: Mapping[str, Param]) -> list[str]:
    """Unless `--` comes first, a leading space keeps a query from being read as an option."""
    argv: list[str] = []
    for word in template:
        filled = fill(word, values)
        is_like_option = word.startswith("{query}") and filled.startswith("-")
        argv.append(f" {filled}" if is_like_option and "--" not in argv else filled)
    return argv
