"""The tools that can be measured."""

from trufflebench.record.run import ArmRecord, BuildRecord
from trufflebench.subjects.adapter import Adapter, MainAdapter
from trufflebench.subjects.command.adapter import AnyTool
from trufflebench.subjects.options import DEFAULT_TOOL, BuildConfig
from trufflebench.subjects.trufflepig.adapter import Trufflepig
from trufflebench.subjects.trufflepig.files import INDEXED
from trufflebench.support.errors import InputError

DEFAULT_ADAPTER: MainAdapter = Trufflepig()
ADAPTERS: tuple[Adapter, ...] = (DEFAULT_ADAPTER, AnyTool())

# The files that a corpus's fingerprint covers. They are the same for every arm.
FINGERPRINTED = INDEXED


def adapter_for(build: BuildConfig | BuildRecord | None) -> Adapter:
    return DEFAULT_ADAPTER if build is None or build.tool == DEFAULT_TOOL else ADAPTERS[1]


def adapter_of(arm: ArmRecord) -> Adapter:
    if arm.build.tool != DEFAULT_TOOL and arm.build.definition is None:
        raise InputError(f"there is no adapter for {arm.build.tool!r}. Upgrade trufflebench.")
    return adapter_for(arm.build)


def description_of(arm: ArmRecord) -> str:
    """What an agent is told of the arm's tool."""
    return arm.instructions.text if arm.instructions else DEFAULT_ADAPTER.usage
