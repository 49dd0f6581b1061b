"""The config's `[agent]` and `[trials]` tables."""

import re
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from trufflebench.support.fields import Table, Text, TextOrBlank
from trufflebench.workloads.trials.bill import Prices

AgentKind = Literal["chat", "codex", "command", "mini-swe-agent", "scripted"]

_OF_ANY_PROGRAM = ("environment", "secret_variables", "network", "prices")
_OF_A_RECIPE = (("model",), ("base_url", "parameters", "retries", "image", *_OF_ANY_PROGRAM))
# For each kind, the keys that it needs and those that it may have.
_KEYS: dict[AgentKind, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "chat": (("base_url", "model"), ("api_key_variable", "parameters", "retries", "prices")),
    "command": (("image", "command"), ("model", "output", *_OF_ANY_PROGRAM)),
    "codex": _OF_A_RECIPE,
    "mini-swe-agent": _OF_A_RECIPE,
    "scripted": ((), ()),
}
_SET_BY_US = ("model", "messages", "tools", "stream", "n")


def _check_variable(name: str) -> str:
    # The value is not quoted, in case it is the key itself.
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise ValueError("takes a variable's name in capitals, as in MY_API_KEY, not its value.")
    return name


VariableName = Annotated[str, AfterValidator(_check_variable)]


class AgentConfig(Table):
    kind: AgentKind
    model: Text | None = None  # for a command, only a label
    base_url: Text | None = None
    api_key_variable: VariableName | None = None
    parameters: dict[str, JsonValue] = {}  # added to each request, such as temperature
    retries: int = Field(default=5, ge=0, le=20)
    image: Text | None = None
    command: list[TextOrBlank] | None = Field(default=None, min_length=1)
    environment: dict[Text, TextOrBlank] = {}  # recorded by name
    secret_variables: list[VariableName] = []  # passed on from the host, and never recorded
    network: Text | None = None
    output: Literal["text", "events"] | None = None  # of a command, whose default is text
    prices: Prices | None = None

    @field_validator("parameters")
    @classmethod
    def _leave_the_conversation_alone(cls, given: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for key in given.keys() & _SET_BY_US:
            raise ValueError(f"{key} is set by trufflebench. Remove it.")
        return given

    @model_validator(mode="after")
    def _has_the_keys_of_its_kind(self) -> Self:
        needed, optional = _KEYS[self.kind]
        if missing := [key for key in needed if getattr(self, key) is None]:
            raise ValueError(f'kind = "{self.kind}" needs {" and ".join(missing)}. Add that.')
        for key in sorted(self.model_fields_set - {"kind", *needed, *optional}):
            raise ValueError(f'{key} has no meaning beside kind = "{self.kind}". Remove it.')
        if self.kind == "codex" and not (self.secret_variables or self.base_url):
            raise ValueError('Codex needs a key. Add secret_variables = ["OPENAI_API_KEY"].')
        if self.kind == "command" and self.prices and self.output != "events":
            raise ValueError('prices need the tokens that output = "events" gives. Add that.')
        return self


class TrialsConfig(Table):
    repeats: int = Field(default=1, ge=1, le=100)
    seed: int = 0
    maximum_turns: PositiveInt | None = None  # by default, four more than the manifest's calls
    parallel: int = Field(default=1, ge=1, le=64)
    maximum_model_tokens: PositiveInt | None = None  # of the whole run
    answer_seconds: float = Field(default=60, ge=0, le=3600)  # once the task's time has run out


class TrialsOptions(Table):
    agent: AgentConfig | None = None
    trials: TrialsConfig = TrialsConfig()

    @field_validator("trials")
    @classmethod
    def _can_count_tokens(cls, trials: TrialsConfig, info: ValidationInfo) -> TrialsConfig:
        agent = info.data.get("agent")
        is_silent = agent and agent.kind in ("scripted", "command") and agent.output != "events"
        if is_silent and trials.maximum_model_tokens:
            raise ValueError(
                "maximum_model_tokens cannot be kept, as this agent reports no tokens. Remove it, "
                'or give a command output = "events".'
            )
        return trials
