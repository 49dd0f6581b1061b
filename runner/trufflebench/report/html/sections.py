"""The report's sections, in order.

To add one, write a function here and its template, `templates/sections/NAME.html`. A function
returns its template's variables, or None if the comparison has nothing for that section.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from trufflebench.report import comparison_wording as wording
from trufflebench.report.comparison_figures import NO_FIGURE, figure_sections
from trufflebench.report.html import provenance
from trufflebench.report.html.cost_charts import cost_charts
from trufflebench.report.html.latency_charts import latency_charts, latency_rows
from trufflebench.report.html.recall_charts import recall_charts
from trufflebench.report.html.resource_charts import resource_charts
from trufflebench.report.html.stored import StoredArm
from trufflebench.report.html.task_grids import task_grids
from trufflebench.report.html.trials import trials_by_task
from trufflebench.report.html.verdicts import effect_findings, findings
from trufflebench.verdicts.comparison import Comparison
from trufflebench.workloads.trials import wording as trial_wording

_Arms = Sequence[StoredArm]
_Variables = dict[str, Any] | None


class Section(NamedTuple):
    name: str
    title: str
    variables: dict[str, Any]


def _verdicts(comparison: Comparison, arms: _Arms) -> _Variables:
    return {
        "findings": [*findings(comparison, arms), *effect_findings(comparison, arms)],
        "columns": wording.VERDICT_COLUMNS,
        "no_figure": NO_FIGURE,
        "footnotes": [
            *wording.footnotes(comparison),
            *(
                f"{trial_wording.heading(effect)}. {' '.join(trial_wording.footnotes(effect))}"
                for effect in comparison.trials
            ),
        ],
    }


def _figures(comparison: Comparison, arms: _Arms) -> _Variables:
    return {
        "arms": arms,
        "groups": figure_sections(comparison),
        "no_figure": NO_FIGURE,
        "unknown": [(arm, *it) for arm in arms for it in provenance.unknown_figures(arm).items()],
        "charts": cost_charts(arms, comparison.metric_labels),
    }


def _recall(_: Comparison, arms: _Arms) -> _Variables:
    return _unless_empty(charts=recall_charts(arms))


def _tasks(comparison: Comparison, arms: _Arms) -> _Variables:
    # Upstream's files have no rows for a grid, but still tell which tasks changed.
    without_rows = {arm.name for arm in arms if arm.summary is None}
    return _unless_empty(
        grids=list(task_grids(arms, comparison.baseline)),
        changes=[it for it in comparison.task_changes if {it.arm, it.baseline} & without_rows],
    )


def _trials(comparison: Comparison, _: _Arms) -> _Variables:
    return _unless_empty(effects=[(it, trials_by_task(comparison, it)) for it in comparison.trials])


def _latency(_: Comparison, arms: _Arms) -> _Variables:
    ranked = [arm for arm in arms if arm.is_ok]
    return _unless_empty(charts=latency_charts(ranked), rows=latency_rows(ranked))


def _resources(_: Comparison, arms: _Arms) -> _Variables:
    return _unless_empty(readings=resource_charts(arms))


def _proof(_: Comparison, arms: _Arms) -> _Variables:
    runs = {arm.compared.source: arm.run for arm in arms if arm.run}
    return {
        "arms": [(arm, provenance.arm_facts(arm)) for arm in arms],
        "runs": [
            (source, run, provenance.repeat_command(run), provenance.run_facts(run))
            for source, run in runs.items()
        ],
    }


def _unless_empty(**variables: Any) -> _Variables:
    return variables if any(variables.values()) else None


_SECTIONS: dict[str, tuple[str, Callable[[Comparison, _Arms], _Variables]]] = {
    "verdicts": ("Verdicts", _verdicts),
    "figures": ("Quality and cost", _figures),
    "recall": ("Recall by tokens", _recall),
    "tasks": ("Tasks", _tasks),
    "trials": ("Trials", _trials),
    "latency": ("Latency", _latency),
    "resources": ("Resources", _resources),
    "proof": ("Proof", _proof),
}


def sections(comparison: Comparison, arms: _Arms) -> Iterator[Section]:
    for name, (title, gather) in _SECTIONS.items():
        if (variables := gather(comparison, arms)) is not None:
            yield Section(name, title, variables)
