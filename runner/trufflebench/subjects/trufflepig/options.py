"""The config's keys that only trufflepig has, and the lanes that they switch on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from pydantic import model_validator

from trufflebench.record.run import ArmRecord, Param, ReplyFormat
from trufflebench.subjects.options import ArmConfig
from trufflebench.support.fields import Name, Table, Text, TextOrBlank

# The runner gives these itself, and the record would not show that an arm had changed one.
_OWN_FLAGS = {
    "--budget": "budget",
    "-b": "budget",
    "--limit": "limit",
    "-n": "limit",
    **dict.fromkeys(("--sem", "--no-sem"), "semantic"),
    **dict.fromkeys(("--rerank", "--no-rerank"), "rerank"),
    **dict.fromkeys(("--json", "--format"), "format"),
    **dict.fromkeys(("--workspace", "--no-workspace", "--root", "--member", "--cache"), None),
}
_OF_LANES = {"provider", "gpu", "rerank_gpu", "inference"}
_OWN_VARIABLES = {
    f"TRUFFLEPIG_{it}" for it in ("SYSTEM_DIR", "SPOOL_DIR", "BOARD_DB", "INFERENCE_CONFIG")
}


class TrufflepigArm(ArmConfig):
    swept_keys = (*ArmConfig.swept_keys, "semantic", "rerank", "format")

    semantic: bool = False
    rerank: bool = False
    rerank_gpu: Text | None = None
    inference: Text | None = None
    format: ReplyFormat = "json"

    @model_validator(mode="after")
    def _says_how_its_lanes_run(self) -> Self:
        if self.has_lanes and not (self.provider or self.inference):
            raise ValueError('does not say where inference runs. Add provider = "cuda" or "cpu".')
        if self.provider == "cpu" and (self.gpu or self.rerank_gpu):
            raise ValueError('names a GPU, but its provider is "cpu". Keep one of the two.')
        if self.rerank_gpu and not self.rerank:
            raise ValueError("rerank_gpu has no effect here. Add rerank = true, or remove it.")
        return self

    @classmethod
    def at_sweep_point(cls, shared: dict[str, Any], own: dict[str, Param]) -> dict[str, Any]:
        """Without the settings of the lanes that the sweep has switched off."""
        arm = shared | own
        unused = {"rerank_gpu"} if own.get("rerank") is False else set()
        if own.keys() & {"semantic", "rerank"} and not (arm.get("semantic") or arm.get("rerank")):
            unused |= _OF_LANES
        return {key: it for key, it in arm.items() if key not in unused}

    def problems(self) -> Iterator[str]:
        """Its keys that trufflepig has no use for, although another tool may."""
        given = self.model_fields_set & _OF_LANES
        if given and not self.has_lanes:
            yield f"{min(given)} has no effect on a lexical arm. Add semantic = true, or remove it."
        if self.params:
            yield "params fill a command's placeholders, and trufflepig has none. Use args or env."
        for word in self.args:
            flag = word.partition("=")[0] if word.startswith("--") else word[:2]
            if flag in _OWN_FLAGS:
                advice = f"Use the arm's `{key}`" if (key := _OWN_FLAGS[flag]) else "Remove it"
                yield f"args: {flag} is given by the runner. {advice}."
        for name in sorted(self.env.keys() & _OWN_VARIABLES):
            yield f"env: {name} is set by the runner, which keeps arms apart by it. Remove it."

    @property
    def has_lanes(self) -> bool:
        return self.semantic or self.rerank


@dataclass(frozen=True)
class Lanes:
    """The optional stages of a search."""

    semantic: bool = False
    rerank: bool = False

    @classmethod
    def of(cls, arm: ArmRecord) -> Self:
        return cls(arm.semantic, arm.rerank)


class ModelFolders(Table):
    """Where the pinned models already are. One that is not named is downloaded."""

    embedder: TextOrBlank = ""
    reranker: TextOrBlank = ""
    baseline: TextOrBlank = ""


class TrufflepigOptions(Table):
    arms: dict[Name, TrufflepigArm] = {}
    models: ModelFolders = ModelFolders()
