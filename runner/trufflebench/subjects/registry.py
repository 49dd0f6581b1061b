"""The tools that can be measured."""

from trufflebench.record.run import ArmRecord
from trufflebench.subjects.adapter import Adapter
from trufflebench.subjects.trufflepig.adapter import Trufflepig
from trufflebench.support.errors import InputError

DEFAULT_ADAPTER: Adapter = Trufflepig()
ADAPTERS = {DEFAULT_ADAPTER.name: DEFAULT_ADAPTER}


def adapter_of(arm: ArmRecord) -> Adapter:
    if arm.build.tool not in ADAPTERS:
        raise InputError(f"there is no adapter for {arm.build.tool!r}. Upgrade trufflebench.")
    return ADAPTERS[arm.build.tool]
