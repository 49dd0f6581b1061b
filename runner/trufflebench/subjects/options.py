"""The config's tables that describe a subject."""

from typing import Self

from pydantic import model_validator

from trufflebench.record.run import Ranker
from trufflebench.support.fields import Seconds, Table, Text, check_kind


class BuildConfig(Table):
    baseline: Ranker | None = None
    binary: Text | None = None
    source: Text | None = None
    revision: Text | None = None
    features: list[Text] = []

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        check_kind(self, {"baseline": (), "binary": (), "source": ("revision", "features")})
        return self


class ArmConfig(Table):
    """An adapter adds keys of its own."""

    build: Text
    warmup_seconds: Seconds = 120
    instructions: Text | None = None  # a file that describes the tool to an agent


class Timeouts(Table):
    call_seconds: Seconds = 60
    index_seconds: Seconds = 6 * 3600
