"""The stages of a search that an arm switches on."""

from dataclasses import dataclass
from typing import Self

from trufflebench.record.run import ArmRecord


@dataclass(frozen=True)
class Lanes:
    semantic: bool = False
    rerank: bool = False

    @classmethod
    def of(cls, arm: ArmRecord) -> Self:
        return cls(arm.semantic, arm.rerank)
