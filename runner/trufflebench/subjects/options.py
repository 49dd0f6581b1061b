"""The config's tables that describe a subject."""

import re
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, PlainValidator, PositiveInt, field_validator, model_validator

from trufflebench.record.run import Param, Provider, Ranker, SearchSettings
from trufflebench.support.documents import quoted
from trufflebench.support.fields import Name, Seconds, Table, Text, TextOrBlank, check_kind

DEFAULT_TOOL = "trufflepig"

# Each pass has directories of its own, which these name.
PRIVATE_DIRECTORIES = {
    "HOME": "home",
    "XDG_CACHE_HOME": "xdg",
    "XDG_CONFIG_HOME": "config",
    "XDG_DATA_HOME": "data",
    "XDG_RUNTIME_DIR": "run",
    "TMPDIR": "tmp",
}


def _check_variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError(f"{name!r} cannot name a variable. Use letters, digits and '_'.")
    if name in (*PRIVATE_DIRECTORIES, "PATH", "CUDA_VISIBLE_DEVICES"):
        raise ValueError(f"{name} is set by the runner, which keeps arms apart by it. Remove it.")
    return name


def _check_param(value: Any) -> Param:
    if isinstance(value, Param) and "\0" not in str(value):
        return value
    raise ValueError(f"should be text, a number, true or false, not {quoted(value)}.")


Variables = dict[Annotated[str, AfterValidator(_check_variable)], TextOrBlank]
Params = dict[Name, Annotated[Param, PlainValidator(_check_param)]]


class BuildConfig(Table):
    """An adapter adds keys of its own."""

    tool: Text = DEFAULT_TOOL
    baseline: Ranker | None = None
    binary: Text | None = None
    source: Text | None = None
    revision: Text | None = None
    features: list[Text] = []

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if self.tool == DEFAULT_TOOL:
            kinds = {"baseline": (), "binary": (), "source": ("revision", "features")}
            check_kind(self, kinds, optional=["tool"])
        return self

    def with_binary(self, path: str) -> Self:
        """The same tool, with a prebuilt program in place of its own."""
        others: dict[str, Any] = {"baseline": None, "source": None, "revision": None}
        return self.model_copy(update={**others, "features": [], "binary": path})


class ArmConfig(Table):
    """An adapter adds keys of its own."""

    swept_keys: ClassVar[tuple[str, ...]] = ("budget", "limit")  # a sweep's others are params

    build: Text
    from_sweep: Text | None = None  # the arm whose `sweep` made this one
    warmup_seconds: Seconds = 120
    instructions: Text | None = None  # a file that describes the tool to an agent
    provider: Provider | None = None
    gpu: Text | None = None
    args: list[TextOrBlank] = []
    env: Variables = {}
    params: Params = {}
    budget: PositiveInt | None = None
    limit: PositiveInt | None = None

    @field_validator(
        "gpu", "rerank_gpu", mode="before", check_fields=False, json_schema_input_type=int | str
    )
    @classmethod
    def _an_index_is_text_too(cls, card: Any) -> Any:
        return str(card) if type(card) is int else card

    @classmethod
    def at_sweep_point(cls, shared: dict[str, Any], own: dict[str, Param]) -> dict[str, Any]:
        """The keys of one of a sweep's arms."""
        return shared | own

    @property
    def search(self) -> SearchSettings:
        return SearchSettings(**self.model_dump(include=set(SearchSettings.model_fields)))


class Timeouts(Table):
    call_seconds: Seconds = 60
    index_seconds: Seconds = 6 * 3600
