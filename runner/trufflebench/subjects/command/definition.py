"""A tool's whole definition: its build's keys over those of its recipe, checked together."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from trufflebench.builds.installs import Install, Packages
from trufflebench.subjects.command.options import ToolBuild, ToolKeys, ToolModel
from trufflebench.subjects.command.placeholders import names_in
from trufflebench.subjects.options import DEFAULT_TOOL, ArmConfig, BuildConfig
from trufflebench.support.documents import parse_toml, read_bytes, suggest, validate
from trufflebench.support.errors import InputError
from trufflebench.support.fields import Text, resolve_path
from trufflebench.support.zipapps import pack_program

RECIPES = Path(__file__).parents[1] / "recipes"

_KINDS = {"command": ("search",), "mcp": ("server", "call")}  # with the keys that each needs
_MERGED_TABLES = ("env", "files", "models", "params")
PER_SEARCH = ("search", "call")
PER_PASS = ("index", "stop", "server", "cwd", "env", "files")
_OF_A_SEARCH = ("query", "limit", "budget")


class Definition(ToolKeys):
    """As a build's record holds it."""

    tool: Literal["command", "mcp"]

    def uses(self, keys: tuple[str, ...] = (*PER_SEARCH, *PER_PASS)) -> set[str]:
        """The placeholders in those keys."""
        return set(names_in(self.model_dump(include=set(keys))))


class _Recipe(Definition):
    script_imports: list[Text] = []  # our own modules, which are packed with the script


@dataclass(frozen=True)
class Tool:
    """A definition, and where the files that it names are."""

    build: ToolBuild
    definition: Definition
    recipe: _Recipe | None
    config_path: Path

    @classmethod
    def of(cls, build: BuildConfig, config_path: Path) -> "Tool":
        assert isinstance(build, ToolBuild)
        recipe = None if build.tool in _KINDS else _read_recipe(build.tool)
        keys, own = _keys_of(recipe), _keys_of(build)
        merged = {key: keys[key] | own[key] for key in _MERGED_TABLES if key in keys and key in own}
        kind = recipe.tool if recipe else build.tool
        definition = Definition.model_validate({"tool": kind, **keys, **own, **merged})
        return cls(build, definition, recipe, config_path)

    def packages(self) -> Packages:
        return Packages.of(self.definition.install or Install(), self._written_in("install"))

    def script(self) -> bytes | None:
        if not self.definition.script:
            return None
        path = resolve_path(self.definition.script, self._written_in("script"))
        content = read_bytes(path)
        if self.recipe and self.recipe.script_imports and not self.build.script:
            return pack_program(content, self.recipe.script_imports)
        if not content.startswith(b"#!"):
            raise InputError(f"{path} does not start with #!. Add a line such as #!/bin/sh.")
        return content

    def stand_ins(self) -> dict[str, str]:
        """The models that take the place of the recipe's own."""
        shipped = (self.recipe and self.recipe.models) or {}
        own = set(map(self._name_of, shipped.values()))
        # One under a new name counts too, since `env` can put it in the recipe's place.
        named = {name: self._name_of(it) for name, it in (self.build.models or {}).items()}
        return {name: it for name, it in named.items() if own and it not in own}

    def _name_of(self, model: ToolModel) -> str:
        if model.path:
            return resolve_path(model.path, self.config_path).name
        return f"{model.repository} as {model.convert}" if model.convert else str(model.repository)

    def check(self) -> None:
        """Raises for what is wrong whatever the arm."""
        if problems := list(self._key_problems()) or list(self._placeholder_problems()):
            raise InputError(*problems)

    def _key_problems(self) -> Iterator[str]:
        definition = self.definition
        for key in (*_KINDS[definition.tool], "output"):
            if getattr(definition, key) is None:
                yield f'{key}: is missing, and tool = "{definition.tool}" needs it. Add it.'
        for kind in _KINDS.keys() - {definition.tool}:
            for key in _KINDS[kind]:
                if getattr(definition, key) is not None:
                    yield f'{key}: needs tool = "{kind}". Change that, or remove it.'

    def _placeholder_problems(self) -> Iterator[str]:
        definition = self.definition
        if "query" not in definition.uses(PER_SEARCH):
            key = _KINDS[definition.tool][-1]
            yield f"{key}: has no {{query}}, so the tool would never get one. Add it."
        for key, name in (("binary", "binary"), ("source", "binary"), ("script", "script")):
            if getattr(self.build, key) and name not in definition.uses():
                yield f"{key}: would never run, since no command has {{{name}}}. Add that."
        for key in PER_PASS:
            for name in sorted(definition.uses((key,)).intersection(_OF_A_SEARCH)):
                yield f"{key}: {{{name}}} is filled only in a search. Remove it."
        if definition.shares_home:
            for name in sorted(definition.uses(("files",)) & {"corpus", "cache"}):
                yield f"files: {{{name}}} differs by corpus, but HOME is shared. Remove one."

    def arm_problems(self, arm: ArmConfig) -> Iterator[str]:
        definition, build = self.definition, f"builds.{arm.build}"
        used = definition.uses() | set(names_in([arm.args, arm.env]))
        own = {"corpus", "cache", "provider", *_OF_A_SEARCH}
        own |= {f"models.{name}" for name in definition.models or ()}
        own |= {"binary"} if self.build.binary or self.build.source else set()
        own |= {"script"} if definition.script else set()
        params = {**(definition.params or {}), **arm.params}
        for name in sorted(used - own - params.keys()):
            yield (
                f"{{{name}}} in {build} is not a known placeholder. {suggest(name, sorted(own))} "
                f"Or give it in `params`, or write {{{{{name}}}}} for the text itself."
            )
        for name in sorted(own & params.keys()):
            yield f"params: {{{name}}} is filled by the runner. Choose another name."
        for name in sorted(set(names_in(arm.env)).intersection(_OF_A_SEARCH)):
            yield f"env: {{{name}}} is filled only in a search. Remove it."
        stated = [key for key in ("budget", "limit") if getattr(arm, key)]
        for name in sorted({*arm.params, *stated} - used):
            yield f"{name} would never be sent: {build} has no {{{name}}}. Add that, or remove it."
        if arm.args and (why := self._why_it_takes_no_args()):
            yield why
        if arm.instructions:
            yield "instructions are for trials, which only trufflepig has. Remove them."
        if arm.gpu and arm.provider != "cuda":
            yield 'names a GPU, but not provider = "cuda". Add it.'
        for key in sorted(arm.model_dump(exclude_defaults=True).keys() - ArmConfig.model_fields):
            yield f"{key} is for trufflepig alone. Remove it."

    def _why_it_takes_no_args(self) -> str | None:
        match self.definition.search:
            case None:
                return "args are added to a command, and an MCP call has none. Use params."
            case ["sh" | "bash", "-c", line, *_] if not re.search(r"\$\{?[@*1-9]", line):
                return 'args would never be sent: the shell line has no "$@". Add it.'
            case ["{script}", *_] if self.recipe and not self.build.script:
                return f"args would go to the script of {self.build.tool}, which takes none."
        return None

    def _written_in(self, key: str) -> Path:
        is_recipes = self.recipe and getattr(self.build, key) is None
        return RECIPES / self.build.tool / "recipe.toml" if is_recipes else self.config_path


def _keys_of(table: ToolKeys | None) -> dict[str, Any]:
    return table.model_dump(include=set(ToolKeys.model_fields), exclude_none=True) if table else {}


def _read_recipe(name: str) -> _Recipe:
    recipes = {it.parent.name: it for it in sorted(RECIPES.glob("*/recipe.toml"))}
    if name not in recipes:
        advice = suggest(name, [DEFAULT_TOOL, *_KINDS, *recipes])
        raise InputError(f"tool: there is no tool {name!r}. {advice}")
    return validate(_Recipe, parse_toml(recipes[name], read_bytes(recipes[name])), recipes[name])
