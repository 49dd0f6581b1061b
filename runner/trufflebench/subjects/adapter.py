"""The protocols through which the runner uses a tool. A new tool implements them in a folder."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import docker
from pydantic import JsonValue

from trufflebench.builds.binaries import Binary
from trufflebench.builds.compiler import Compiled
from trufflebench.builds.installs import Packages
from trufflebench.builds.revisions import SourceRevision
from trufflebench.record.events import Call
from trufflebench.record.run import ArmRecord, Provider, Scope
from trufflebench.scoring.replies import Exchange, Parser
from trufflebench.sources.contents import Fingerprint
from trufflebench.sources.models import Model
from trufflebench.sources.walk import IndexRules
from trufflebench.subjects.client import Client, Request
from trufflebench.subjects.options import ArmConfig, BuildConfig
from trufflebench.subjects.setup import Layout, Setup
from trufflebench.support.errors import Problems
from trufflebench.support.fields import Table
from trufflebench.tasks.task import Task


@dataclass(frozen=True)
class BuildParts:
    """What a build consists of, before anything is compiled or installed."""

    prebuilt: Binary | None
    compile: Callable[[docker.DockerClient, SourceRevision, str], Compiled]  # on that base image
    packages: Packages = field(default_factory=Packages)
    recorded: Mapping[str, Any] = field(default_factory=dict)  # more fields of its record


class Requirements(Protocol):
    """What one arm needs of the host. The runner supplies each part before the first pass."""

    provider: Provider | None  # where its models run; None if it has none
    runtime: Provider | None  # the ONNX Runtime that its image needs, if any
    has_own_runtime: bool  # whether the user names the library that runs the models
    pinned_models: Sequence[str]  # keys of the adapter's `models`
    takes_budget: bool  # whether its searches are sent a budget of tokens
    checks_card: bool  # whether to run the driver's `check_card`, in a pass of its own

    @property
    def gpus(self) -> list[str]: ...

    @property
    def model_folders(self) -> list[Path]: ...

    def choose_cards(self, uuid_of: Callable[[str | None], str]) -> None:
        """`uuid_of` takes a card as the user wrote it, or None for the default."""

    def use_bare_host(self) -> None: ...

    def use_image(self) -> None: ...

    def use_models(self, pinned: Mapping[str, Path]) -> None: ...

    def recorded(self, *, on_bare_host: bool) -> dict[str, Any]:
        """The fields of the arm's record, apart from its build and image."""

    def settings(self) -> JsonValue:
        """What `install` is given in the arm's setup."""


class AgentCall(NamedTuple):
    """What is run for a command that an agent typed."""

    argv: list[str]
    operation: str
    argument: str | None
    budget: int
    witnessed: Callable[[Call], Call] | None = None  # adds the call's witness, if it needs one


class RefusedCallError(Exception):
    """An agent's command would change the arm. The message is for the agent."""


class Giveaways(NamedTuple):
    """What shows that an answer was written with the tool. The strings are regular expressions."""

    name: str
    verbs: str
    arguments: str  # what follows the name in a command line, and never in a sentence
    quoted_verbs: str  # a mention of a verb without the name
    markers: Sequence[str]  # handles, filters and fields, which are deleted in this order
    without_replies: Callable[[str], str]  # turns each pasted reply into plain text
    remains: str  # what no cleaned answer may hold, such as a field of a reply that was cut


class Driver(Protocol):
    """The tool in one live sandbox. A failed check raises ArmError."""

    @property
    def embeds(self) -> bool: ...

    def make_calls(
        self, requests: Sequence[Request], timeout: float, total_seconds: float | None = None
    ) -> list[Call]:
        """As `client.Caller` describes."""

    def check_reply(self, exchange: Exchange) -> None:
        """Fails the arm for a reply that the runner may have misread, since that is no miss."""

    def check_card(self) -> None: ...

    def index(self, fingerprints: Mapping[str, Fingerprint]) -> None: ...

    def embed(self, measuring: AbstractContextManager[None]) -> None:
        """Embeds each corpus, keeping any vectors that an earlier try left in the cache."""

    def check_index(self, fingerprints: Mapping[str, Fingerprint]) -> None: ...

    def model_problem(self) -> str | None:
        """Why the models are not running as configured, which a search may not reveal."""

    def prove(self, when: str) -> None: ...

    def agent_call(
        self, typed: Sequence[str], corpus: str, budgets: Mapping[str, int], allowance: int
    ) -> AgentCall:
        """`typed` starts with the command's name. No budget may pass `allowance`."""


class Adapter(Protocol):
    name: str
    verbs: frozenset[str]  # of search, more, show and ctx, and `agent` if agents can be given it
    options: type[Table]  # the top-level config keys that the tool adds or extends
    indexed: IndexRules | None  # None if the runner cannot know which files it indexes
    searches_many_corpora: bool  # in one call
    unproven: str | None  # the proofs that it cannot make, for reports
    most_corpora: int  # in one workspace
    # Top-level names in its cache that hold no corpus's index. Joining indexes leaves them out.
    workspace_state: frozenset[str] = frozenset()
    daemon_suffix: str | None  # how a daemon's command line ends; None if it can be any program
    decline_rules: Mapping[str, str]  # for each rule, the end of a warning: "2 of 30 tasks ..."
    refusal: str  # the end of a warning about searches beyond `searches_at_once`

    def arm_problems(self, arm: ArmConfig, build: BuildConfig, config_path: Path) -> Iterable[str]:
        """The arm's keys that would not reach the tool as written."""

    def parts(self, build: BuildConfig, config_path: Path) -> BuildParts: ...

    def requirements(
        self, arm: ArmConfig, build: BuildConfig | None, config_path: Path
    ) -> Requirements: ...

    def searches_at_once(self, arm: ArmConfig) -> int | None:
        """How many concurrent searches one corpus admits, or None if there is no limit."""

    def queries(self, task: Task) -> list[str]:
        """The task's first query and its follow-ups, as they are sent."""

    def query_key(self, query: str) -> str:
        """The same for two queries if the tool may answer one from work cached for the other."""

    def query_problems(
        self, task: Task, corpora: Collection[str], scope: Scope, home: str | None
    ) -> Iterable[str]:
        """The ways in which the tool would misread the task's queries."""

    def index_key(self, arm: ArmRecord) -> JsonValue:
        """The settings that an index depends on."""

    def install(
        self, setup: Setup, layout: Layout, hit_limit: int | None
    ) -> Callable[[Client], Driver]:
        """Adds its files and variables to the layout. Call the result in the live sandbox."""

    def parser(
        self, arm: ArmRecord, roots: Mapping[str, str], *, must_name_root: bool = False
    ) -> Parser:
        """A pure parser. With `must_name_root`, a reply must name its corpus's root to count."""


class MainAdapter(Adapter, Protocol):
    """What only trufflepig has so far: pinned models, a workspace file and use by agents."""

    arm_options: type[ArmConfig]
    models: Mapping[str, Model]
    usage: str  # the tool's description in an agent's prompt
    other_names: Sequence[str] = ()  # under which an agent's shell has it too
    giveaways: Giveaways

    def is_search(self, call: Call) -> bool:
        """Whether an agent's call counts towards uptake."""
        return call.operation == "search"

    def corpora_in(self, path: Path, problems: Problems) -> dict[str, tuple[str, str]] | None:
        """Reads the tool's own workspace file. Gives each corpus's path and field, by name."""

    def trace_response(self, call: Call) -> dict[str, Any]:
        """The reply as a trace holds it."""
