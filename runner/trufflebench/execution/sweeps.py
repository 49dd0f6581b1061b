"""An arm with a `sweep` stands for one arm for each combination of its values."""

import math
import re
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from trufflebench.record.run import Param
from trufflebench.subjects.options import ArmConfig
from trufflebench.support.documents import quoted, repeated
from trufflebench.support.errors import InputError, Problems

MOST_ARMS = 256
_EXAMPLE = "as in sweep = { limit = [5, 10] }"


def with_sweeps_expanded(
    data: dict[str, Any], model: type[ArmConfig], path: Path, problems: Problems
) -> dict[str, Any]:
    """A faulty sweep is noted and left out, so that the rest of its arm is still checked."""
    written = data.get("arms")
    if not isinstance(written, dict):
        return data
    arms: dict[str, Any] = {}
    for name, arm in written.items():
        made = {name: arm}
        if isinstance(arm, dict) and "sweep" in arm:
            made = {name: {key: it for key, it in arm.items() if key != "sweep"}}
            with problems.blaming(path, f"arms.{name}.sweep"):
                swept = list(_arms_of(name, made[name], _axes(arm["sweep"]), model))
                if twice := repeated([*written, *arms.keys() - written, *(it for it, _ in swept)]):
                    raise InputError(
                        f"makes two arms that are named {twice[0]}. Remove a value, or rename one."
                    )
                made = dict(swept)
        arms |= made
    return data | {"arms": arms}


def _axes(sweep: Any) -> dict[str, list[Param]]:
    if not (sweep and isinstance(sweep, dict)):
        raise InputError(f"should be a table of lists, {_EXAMPLE}, not {quoted(sweep)}.")
    axes: dict[str, Any] = {}
    for key, values in sweep.items():
        added = values if key == "params" and values and isinstance(values, dict) else {key: values}
        if twice := repeated([*axes, *added]):
            raise InputError(f"{twice[0]} is listed both in params and beside it. Keep one.")
        axes |= added
    for key, values in axes.items():
        if not (
            values and isinstance(values, list) and all(isinstance(it, Param) for it in values)
        ):
            raise InputError(f"{key} should be a list of values, {_EXAMPLE}, not {quoted(values)}.")
    if (count := math.prod(len(it) for it in axes.values())) > MOST_ARMS:
        raise InputError(f"makes {count:,} arms, and the limit is {MOST_ARMS}. List fewer values.")
    return axes


def _arms_of(
    name: str, shared: dict[str, Any], axes: Mapping[str, list[Param]], model: type[ArmConfig]
) -> Iterator[tuple[str, dict[str, Any]]]:
    fixed = shared.get("params", {})
    fixed = fixed if isinstance(fixed, dict) else None  # the arm's own check names that fault
    for key in axes:
        if key in ((fixed or {}) if key not in model.swept_keys else shared):
            raise InputError(f"{key} is also set in the arm itself. Keep one of the two.")
    for values in product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        own = {key: it for key, it in point.items() if key in model.swept_keys}
        arm = model.at_sweep_point(shared, own) | {"from_sweep": name}
        if fixed is not None and (params := {key: point[key] for key in point if key not in own}):
            arm["params"] = fixed | params
        yield "-".join([name, *(f"{key}-{_in_a_name(it)}" for key, it in point.items())]), arm


def _in_a_name(value: Param) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return re.sub(r"[^\w-]", "_", text, flags=re.ASCII)
