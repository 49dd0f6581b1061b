"""Whether each arm's `budget` is what its searches will be sent."""

from trufflebench.execution.selection import Selection
from trufflebench.subjects.subject import PAGE_BUDGET
from trufflebench.support import progress
from trufflebench.tasks.task import Manifest

_CEILING = "limits.maximum_output_tokens_per_call"


def check_budgets(selection: Selection, manifest: Manifest) -> None:
    fixed = [it.name for it in selection.workloads if it.has_fixed_budget]
    for name, arm in selection.arms.items():
        if fixed and (arm.budget or arm.limit):
            selection.add_problem(
                f"arms.{name}",
                f"{fixed[0]} sets its own budget and limit, so the arm's would never be sent. "
                "Remove them, or that workload.",
            )
    if fixed or manifest.stated_limits is None:
        return
    ceiling = manifest.stated_limits.maximum_output_tokens_per_call
    for workload in selection.workloads:
        if ceiling > (most := workload.most_output_tokens(selection.config) or ceiling):
            selection.add_problem(
                "manifest",
                f"its {_CEILING} is {ceiling}, but these {workload.name} can deliver only {most} "
                "whole, and lines that were cut would count as seen. Lower it.",
            )
    for name, arm in selection.arms.items():
        if arm.budget and arm.budget > ceiling:
            selection.add_problem(
                f"arms.{name}.budget",
                f"is {arm.budget}, but the manifest's {_CEILING} is {ceiling}, so it would never "
                "be sent. Lower the one, or raise the other.",
            )
    unset = [
        name
        for name, requirements in selection.requirements.items()
        if requirements.takes_budget and not selection.arms[name].budget
    ]
    if unset and ceiling > PAGE_BUDGET and not selection.problems.found:
        progress.log.info(
            "The searches of %s are sent a budget of %d tokens, although the manifest allows %d. "
            "An arm's `budget` changes that.",
            *(", ".join(unset), PAGE_BUDGET, ceiling),
        )
