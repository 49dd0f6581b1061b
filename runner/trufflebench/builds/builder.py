"""Building one stage of a Dockerfile with the engine's classic builder, leaving only its image.

That builder builds every stage above its target. Sending it only the needed ones keeps an image
from paying for unrelated stages, and from being rebuilt when they change.
"""

import hashlib
import io
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import docker
from docker.errors import APIError

from trufflebench.builds import host_settings
from trufflebench.builds.debian_releases import RELEASES, Release
from trufflebench.builds.engine import PARENT_LABEL, error_in, tar_of
from trufflebench.builds.work_log import WorkLog
from trufflebench.support import progress

# How a COPY names the folders that are supplied at build time: the host's settings, which are not
# content, and a build's lists of packages.
_SUPPLIED = ("host-setting[s]", "package[s]")

_COLOUR_CODE = re.compile(r"\x1b\[\d*m")  # the builder paints stderr red


@dataclass(frozen=True)
class Recipe:
    """The part of a Dockerfile that one stage needs, with the files that it copies."""

    stage: str
    dockerfile: str
    files: dict[str, bytes]
    advice: str = ""  # what to check first if the build fails

    @property
    def base_argument(self) -> str:
        """The build argument that names the image on which the stages start."""
        return str(re.findall(r"^FROM \$\{(\w+)\}", self.dockerfile, re.M)[0])

    def tag(self, base_id: str) -> str:
        """A name that changes exactly when the instructions, the files or the base do."""
        content = repr((self.dockerfile, sorted(self.files.items()), base_id))
        return f"trufflebench-{self.stage}:{hashlib.sha256(content.encode()).hexdigest()[:16]}"


def read_recipe(dockerfile: Path, stage: str) -> Recipe:
    """Every stage must be named, and must COPY single files by their plain paths."""
    global_arguments, stages = _split_stages(dockerfile.read_text())
    needed = _with_dependencies(stage, stages)
    instructions = [line for name in stages if name in needed for line in stages[name]]
    used_words = set(re.findall(r"\w+", "\n".join(instructions)))
    arguments = [line for line in global_arguments if re.split("[ =]", line)[1] in used_words]
    return Recipe(
        stage=stage,
        dockerfile="\n".join([*arguments, *instructions, ""]),
        files={path: (dockerfile.parent / path).read_bytes() for path in _copied(instructions)},
    )


def _split_stages(text: str) -> tuple[list[str], dict[str, list[str]]]:
    """The instructions before the first FROM, and those of each stage, one to a line."""
    code = "\n".join(line for line in text.splitlines() if line.strip()[:1] not in ("", "#"))
    global_arguments: list[str] = []
    stages: dict[str, list[str]] = {}
    current = global_arguments
    for instruction in code.replace("\\\n", "").splitlines():
        if instruction.startswith("FROM "):
            current = stages[instruction.split()[-1]] = []
        current.append(instruction)
    return global_arguments, stages


def _with_dependencies(stage: str, stages: dict[str, list[str]]) -> set[str]:
    mentioned = re.findall(r"^(?:FROM |COPY .*--from=)(\S+)", "\n".join(stages[stage]), re.M)
    return {stage}.union(
        *(_with_dependencies(name, stages) for name in mentioned if name in stages)
    )


def _copied(instructions: list[str]) -> list[str]:
    return [
        source
        for instruction in instructions
        if instruction.startswith("COPY ") and "--from=" not in instruction
        for source in instruction.split()[1:-1]
        if not source.startswith("--") and source not in _SUPPLIED
    ]


def build_image(
    client: docker.DockerClient, recipe: Recipe, base_id: str, release: Release | None
) -> None:
    """Build the recipe on that base, under `recipe.tag(base_id)`. A custom base has no release."""
    settings = host_settings.settings_files([release] if release else RELEASES)
    with progress.step(f"Building the {recipe.stage} image") as step, ThreadPoolExecutor(1) as pool:
        build = _Build(client, WorkLog(step))
        # Ctrl-C would break the stream that tells us what to clean up, so a thread reads it.
        try:
            pool.submit(build.run, recipe, base_id, settings).result()
        except KeyboardInterrupt:
            build.cancel()
            raise


class _Build:
    def __init__(self, client: docker.DockerClient, log: WorkLog) -> None:
        self._client = client
        self._log = log
        self._cancelled = False
        self._instruction = ""
        self._container: str | None = None
        self._step_images: list[str] = []
        # The build can end before a cancel has removed the container that still pins an image.
        self._removing = threading.Lock()

    def run(self, recipe: Recipe, base_id: str, settings: dict[str, bytes]) -> None:
        # The base is in the engine, so a build needs no login. The SDK has no option to send
        # none, and would run every credential helper in the user's config.
        self._client.api._set_auth_headers = lambda headers: None  # type: ignore[attr-defined]
        messages = self._client.api.build(
            fileobj=_context(recipe, settings),
            custom_context=True,
            tag=recipe.tag(base_id),
            buildargs={
                recipe.base_argument: base_id,
                **host_settings.proxy_variables(*settings.values()),
            },
            use_config_proxy=False,
            labels={PARENT_LABEL: base_id},
            network_mode="host",  # a mirror or proxy may listen on the host's loopback
            nocache=True,  # so that every step's image is this build's own, to delete
            forcerm=True,
            decode=True,
        )
        error = None
        try:
            for message in messages:
                self._follow(_COLOUR_CODE.sub("", message.get("stream", "")))
                error = error_in(message) or error
        finally:
            self._remove_unused_step_images()
        if error:
            # For a failed RUN, the engine's message repeats the whole script.
            self._log.add(re.sub(r"^The command '.*' returned", "The command returned", error))
            problem = f"cannot build the {recipe.stage} image. {recipe.advice}".strip()
            raise self._log.failure(
                f"{problem} Check the network, pip's index-url and "
                f"the Debian mirrors ({host_settings.MIRROR_VARIABLE} and "
                f"{host_settings.SECURITY_MIRROR_VARIABLE}), and that the base has apt."
            )

    def cancel(self) -> None:
        """Make the build fail, by removing the container of its current or next command."""
        self._cancelled = True
        if self._container:
            with self._removing, suppress(APIError):  # the builder removed it first
                self._client.api.remove_container(self._container, force=True)

    def _follow(self, output: str) -> None:
        if started := re.match(r"Step \d+/\d+ : (\w+)", output):
            self._instruction = started[1]
            self._log.add(started[0])
        elif running := re.fullmatch(r" ---> Running in (\w+)\n", output):
            self._container = running[1]
            if self._cancelled:
                self.cancel()
        elif made := re.fullmatch(r" ---> ([0-9a-f]{12})\n", output):
            if self._instruction != "FROM":  # which reports an image that was already there
                self._step_images.append(made[1])
        elif not re.search(r"Remov\w+ intermediate container", output):
            self._log.add(output)

    def _remove_unused_step_images(self) -> None:
        """Stages that only downloaded hold the host's settings, so they must not stay."""
        for image in reversed(self._step_images):
            with self._removing, suppress(APIError):  # the engine keeps the ancestors of the result
                if not self._client.images.get(image).tags:
                    self._client.api.remove_image(image, noprune=True)


def _context(recipe: Recipe, settings: dict[str, bytes]) -> io.BytesIO:
    files = {
        "Dockerfile": recipe.dockerfile.encode(),
        **recipe.files,
        **{f"host-settings/{name}": content for name, content in settings.items()},
    }
    return io.BytesIO(tar_of(files))
