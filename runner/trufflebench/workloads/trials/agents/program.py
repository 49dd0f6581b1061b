"""What a command agent runs: the user's own image and command, or a recipe that we ship."""

import hashlib
import json
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError

from trufflebench.builds.debian_releases import DEFAULT_BASE
from trufflebench.builds.engine import engine_errors
from trufflebench.builds.images import runtime_image
from trufflebench.builds.installs import Install, Packages, installed_image
from trufflebench.sources.no_proxy import is_loopback
from trufflebench.support.errors import InputError
from trufflebench.support.fields import Table
from trufflebench.workloads.trials.agents.chat_client import checked_url
from trufflebench.workloads.trials.agents.interface import Phrasing
from trufflebench.workloads.trials.options import AgentConfig

INSIDE = "/trufflebench"
RECIPES = Path(__file__).with_name("recipes")

_PYTHON = "/opt/packages/bin/python3"


@dataclass(frozen=True, kw_only=True)
class Program:
    image_id: str
    image_variables: Mapping[str, str]
    command: list[str]
    phrasing: Phrasing
    prints_events: bool
    network: str
    environment: Mapping[str, str] = field(default_factory=dict)
    script: Path | None = None  # this and the rest are a recipe's
    settings: Mapping[str, Any] = field(default_factory=dict)
    version: str | None = None

    def files(self, root: str) -> dict[str, bytes]:
        """What it needs under INSIDE. `root` is where the shell tool's commands start."""
        if self.script is None:
            return {}
        settings = json.dumps({**self.settings, "root": root}).encode()
        return {self.script.name: self.script.read_bytes(), "settings.json": settings}


class _Recipe(Table):
    package: str  # with its version
    install: Install
    script: str
    tool: str  # how the instructions speak of its shell
    environment: dict[str, str] = {}
    most_output_tokens: int | None = None  # beyond this it may cut a call's output


def own_program(config: AgentConfig, client: docker.DockerClient) -> Program:
    assert config.image
    assert config.command
    prints_events = config.output == "events"
    tool = "the command `run 'COMMAND'` on your PATH, which takes one quoted shell command"
    image_id, variables = _find_image(client, config.image)
    return Program(
        image_id=image_id,
        image_variables=variables,
        command=config.command,
        phrasing=Phrasing(tool) if prints_events else Phrasing(tool, "print your answer and exit"),
        prints_events=prints_events,
        network=config.network or "bridge",
    )


def most_output_tokens(config: AgentConfig) -> int | None:
    return _recipe(config.kind)[1].most_output_tokens if (RECIPES / config.kind).is_dir() else None


def _recipe(kind: str) -> tuple[Path, _Recipe]:
    file = RECIPES / kind / "recipe.toml"
    return file, _Recipe.model_validate(tomllib.loads(file.read_text()))


def recipe_program(config: AgentConfig, client: docker.DockerClient, base: str | None) -> Program:
    """Builds the recipe's image, unless the engine has it or the config names one."""
    file, recipe = _recipe(config.kind)
    url = checked_url(config.base_url) if config.base_url else None
    image = config.image
    if image is None:
        packages = Packages.of(recipe.install, file)
        runtime = runtime_image(client, base or DEFAULT_BASE)
        image = installed_image(client, runtime, packages)[0].id
    image_id, variables = _find_image(client, image)
    script = file.with_name(recipe.script)
    digest = hashlib.sha256(script.read_bytes() + recipe.model_dump_json().encode()).hexdigest()
    release = "" if config.image else f"{recipe.package.partition('==')[2]}, "
    return Program(
        image_id=image_id,
        image_variables=variables,
        command=[_PYTHON, "-I", f"{INSIDE}/{script.name}"],
        phrasing=Phrasing(recipe.tool),
        prints_events=True,
        network=config.network or ("host" if url and is_loopback(url) else "bridge"),
        environment=recipe.environment,
        script=script,
        settings={
            **config.model_dump(include={"model", "parameters", "retries"}),
            "base_url": url,
            "key_variable": next(iter(config.secret_variables), None),
        },
        version=f"{release}recipe {digest[:12]}",
    )


def _find_image(client: docker.DockerClient, name: str) -> tuple[str, dict[str, str]]:
    """Its ID and its variables."""
    with engine_errors(f"look for the image {name}"):
        try:
            image = client.images.get(name)
        except APIError as error:
            if not error.is_client_error():  # which a malformed name is too
                raise
            raise InputError(
                f"the engine has no image {name}. Build it, or `docker pull` it."
            ) from None
    assignments = (it.partition("=") for it in (image.attrs.get("Config") or {}).get("Env") or ())
    return str(image.id), {variable: value for variable, _, value in assignments}
