"""The config's keys that only trufflepig has, and the lanes that they switch on."""

from dataclasses import dataclass
from typing import Any, Self

from pydantic import field_validator, model_validator

from trufflebench.record.run import ArmRecord, Provider
from trufflebench.subjects.options import ArmConfig
from trufflebench.support.fields import Name, Table, Text, TextOrBlank


class TrufflepigArm(ArmConfig):
    semantic: bool = False
    rerank: bool = False
    provider: Provider | None = None
    gpu: Text | None = None
    rerank_gpu: Text | None = None
    inference: Text | None = None

    @field_validator("gpu", "rerank_gpu", mode="before")
    @classmethod
    def _an_index_is_text_too(cls, card: Any) -> Any:
        return str(card) if type(card) is int else card

    @model_validator(mode="after")
    def _says_how_its_lanes_run(self) -> Self:
        given = self.model_fields_set & {"provider", "gpu", "rerank_gpu", "inference"}
        if given and not self.has_lanes:
            raise ValueError(
                f"{min(given)} has no effect on a lexical arm. Add semantic = true, or remove it."
            )
        if self.has_lanes and not (self.provider or self.inference):
            raise ValueError('does not say where inference runs. Add provider = "cuda" or "cpu".')
        if self.provider == "cpu" and (self.gpu or self.rerank_gpu):
            raise ValueError('names a GPU, but its provider is "cpu". Keep one of the two.')
        if self.rerank_gpu and not self.rerank:
            raise ValueError("rerank_gpu has no effect here. Add rerank = true, or remove it.")
        return self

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
