"""The keys that define a tool, in a config's `[builds.NAME]` or in a recipe."""

from typing import Annotated, Any, Literal, Self

import jmespath
from jmespath.exceptions import JMESPathError
from pydantic import AfterValidator, ConfigDict, Field, JsonValue, field_validator, model_validator

from trufflebench.builds.installs import Install
from trufflebench.sources.models import HubModel
from trufflebench.subjects.options import DEFAULT_TOOL, BuildConfig, Params, Variables
from trufflebench.support.documents import quoted
from trufflebench.support.fields import CorpusPath, Name, Table, TableOrText, Text, TextOrBlank

Words = Annotated[list[TextOrBlank], Field(min_length=1)]


def _check_expression(expression: str) -> str:
    try:
        jmespath.compile(expression)
    except JMESPathError as error:
        cause = " ".join(str(error).split())
        raise ValueError(f"is not a JMESPath expression: {cause}. Correct it.") from error
    return expression


Expression = Annotated[Text, AfterValidator(_check_expression)]


class Output(TableOrText):
    """How to read a search's output. With neither expression, each line is a hit."""

    json_document: Expression | None = Field(default=None, alias="json", serialization_alias="json")
    json_lines: Expression | None = None
    lines_from: Literal[0, 1] = 1
    no_hits: Text | None = None  # what the tool prints in place of an empty list

    model_config = ConfigDict(serialize_by_alias=True)

    @model_validator(mode="before")
    @classmethod
    def _may_be_one_word(cls, written: Any) -> Any:
        if isinstance(written, str) and written != "lines":
            raise ValueError(
                f'{quoted(written)} is no format. Write "lines", or {{ json = "EXPRESSION" }}.'
            )
        return {} if written == "lines" else written

    @model_validator(mode="after")
    def _has_one_format(self) -> Self:
        if self.json_document and self.json_lines:
            raise ValueError("has both json and json_lines. Keep one of them.")
        return self


class McpCall(Table):
    name: Text
    arguments: dict[str, JsonValue] = {}


class ToolModel(TableOrText):
    """A folder, or a model of the hub."""

    path: Text | None = None
    repository: Text | None = None
    revision: Text | None = None
    files: list[Text] | None = None
    convert: Literal["model2vec"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _may_be_a_path(cls, written: Any) -> Any:
        return {"path": written} if isinstance(written, str) else written

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if self.path and len(self.model_dump(exclude_none=True)) > 1:
            raise ValueError("is a folder, so it takes no other key. Keep `path` alone.")
        if not self.path:
            self.on_hub()
        return self

    def on_hub(self) -> HubModel:
        return HubModel(**self.model_dump(exclude_none=True))


class ToolKeys(Table):
    """No key has a default, so that one that is left out can be told from a recipe's."""

    build: Words | None = None
    artifact: Text | None = None
    install: Install | None = None
    script: Text | None = None
    index: Words | None = None
    stop: Words | None = None
    search: Words | None = None
    server: Words | None = None
    call: McpCall | None = None
    output: Output | None = None
    cwd: Text | None = None
    env: Variables | None = None
    files: dict[CorpusPath, TextOrBlank] | None = None
    models: dict[Name, ToolModel] | None = None
    params: Params | None = None  # the defaults of the arms' own
    writes_to_corpus: bool | None = None
    shares_home: bool | None = None  # one HOME, and so one daemon, serves every corpus

    @field_validator("build", "index", "stop", "search", "server", mode="before")
    @classmethod
    def _is_no_shell_line(cls, written: Any) -> Any:
        if isinstance(written, str):
            raise ValueError('should be a list of arguments, as in ["make", "all"]. No shell runs.')
        return written


class ToolBuild(ToolKeys, BuildConfig):
    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        given = {key for key, it in self if it not in (None, []) and key != "tool"}
        if self.tool == DEFAULT_TOOL:
            if foreign := sorted(given & ToolKeys.model_fields.keys()):
                raise ValueError(f'{foreign[0]} is for other tools. Add tool = "command" or "mcp".')
            return super()._is_of_one_kind()  # type: ignore[operator, no-any-return]
        if own := sorted(given & {"baseline", "features"}):
            raise ValueError(f"{own[0]} is for trufflepig alone. Remove it.")
        compiling = {"source", "revision", "build", "artifact"}
        if self.binary and given & compiling:
            raise ValueError(f"{min(given & compiling)} has no meaning beside binary. Remove it.")
        if given & compiling and (lacking := compiling - given):
            raise ValueError(f"{max(given & compiling)} needs {' and '.join(sorted(lacking))}.")
        return self

    def with_binary(self, path: str) -> Self:
        return super().with_binary(path).model_copy(update={"build": None, "artifact": None})


class ToolOptions(Table):
    builds: dict[Name, ToolBuild] = {}
