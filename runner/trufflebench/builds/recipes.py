"""The part of a Dockerfile that one stage needs, with the files that it copies.

The classic builder builds every stage above its target. Sending it only the needed ones keeps
an image from paying for unrelated stages, and from being rebuilt when they change.
"""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

# How a COPY names the host's settings, which are supplied at build time and are not content.
_HOST_SETTINGS_PATTERN = "host-setting[s]"


@dataclass(frozen=True)
class Recipe:
    stage: str
    dockerfile: str
    files: dict[str, bytes]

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
        if not source.startswith("--") and source != _HOST_SETTINGS_PATTERN
    ]
