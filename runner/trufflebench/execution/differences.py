"""How two runs' records differ in what they measure."""

import math
from collections.abc import Iterator
from typing import Any

from trufflebench.record.run import RunRecord
from trufflebench.support.documents import quoted

_MEMORY_TOLERANCE = 0.01  # the kernel reserves a little more or less at each boot
_PACING = {"parallel", "maximum_model_tokens"}  # a resumed run may change these

# These say when and how the run was asked for, or where something lay whose hash is recorded too.
_INCIDENTAL: dict[str, Any] = {
    **dict.fromkeys(("started_at", "command", "options", "config_path"), True),
    **dict.fromkeys(("manifest_path", "held_out_path"), True),
    "corpora": {"__all__": {"root", "origin"}},
    "arms": {"__all__": {"instructions": {"text"}}},
    "trials": _PACING,
    "config": {
        "trials": _PACING,
        **dict.fromkeys(("manifest", "workspace", "corpora", "models", "builds"), True),
        "exclude_tasks": True,  # `task_ids` has its effect
        "arms": {"__all__": {"inference", "instructions"}},
    },
}


def measured_part(run: RunRecord) -> dict[str, Any]:
    part = run.model_dump(mode="json", exclude=_INCIDENTAL)
    # The reasons speak of a checkout, which may have moved on.
    return part | {"stale_tasks": list(run.stale_tasks)}


def record_differences(then: RunRecord, now: RunRecord) -> list[str]:
    before, after = measured_part(then), measured_part(now)
    if math.isclose(then.host.memory_bytes, now.host.memory_bytes, rel_tol=_MEMORY_TOLERANCE):
        after["host"]["memory_bytes"] = then.host.memory_bytes
    return list(differences("", before, after))


def differences(place: str, before: Any, after: Any) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            yield from differences(f"{place}.{key}", before.get(key), after.get(key))
    elif place.endswith(".cards") and len(before) == len(after):
        for number, (then, now) in enumerate(zip(before, after, strict=True)):
            yield from differences(f"{place}[{number}]", then, now)
    elif before != after:
        yield f"{place.removeprefix('.')} was {quoted(before)}, and is now {quoted(after)}"
