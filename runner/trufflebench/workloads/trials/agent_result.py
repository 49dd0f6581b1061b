"""An arm's scored trials in the shape of upstream's `agent_result.json`."""

import json
from collections.abc import Callable
from typing import Any

from trufflebench.report.presentation import GradedRun
from trufflebench.report.publishing import published
from trufflebench.support.documents import map_strings
from trufflebench.verdicts.comparison import Comparison
from trufflebench.workloads.trials import wording as trial_wording
from trufflebench.workloads.trials.answers.scores import FULL_MARKS, counting
from trufflebench.workloads.trials.bill import total_cost
from trufflebench.workloads.trials.effects import TrialEffect, effects_in
from trufflebench.workloads.trials.events import SOLVER_ARMS, total_usage
from trufflebench.workloads.trials.results import ScoredTrial
from trufflebench.workloads.trials.summary import SCRIPTED_LABEL

AGENT_RESULT_FILE = "agent_result.json"


def agent_result_files(comparison: Comparison) -> dict[str, str]:
    """One for each arm whose trials are all scored: the format cannot hold an unknown score."""
    files = {}
    has_several = any(arm.run and len(arm.run.arms) > 1 for arm in comparison.arms)
    for effect in effects_in(comparison):
        if not effect.unscored_trials:
            prefix = f"{effect.arm}." if has_several else ""
            result = json.dumps(map_strings(published, _result(comparison, effect)), indent=2)
            files[prefix + AGENT_RESULT_FILE] = result + "\n"
    return files


def export_agent_results(run: GradedRun, compare: Callable[[], Comparison]) -> dict[str, str]:
    comparison, problems = compare(), run.problems
    if not effects_in(comparison):
        problems.found.append(f"{run.directory}: no arm that is ok has trials. Try --format csv.")
    unscored = (it for it in effects_in(comparison) if it.unscored_trials)
    problems.found += [f"{it.arm}: {trial_wording.scoring_text(it)}" for it in unscored]
    if files := agent_result_files(comparison):
        return files
    raise problems.as_error()


def _result(comparison: Comparison, effect: TrialEffect) -> dict[str, Any]:
    graders = [mark.grader for it in effect.trials if not it.rerun for mark in counting(it.marks)]
    models = [it for it in graders if it.is_model]
    totals = [effect.totals.get(name) for name in SOLVER_ARMS]
    usage = total_usage([it.model_token_usage if it else None for it in totals])
    is_scripted = effect.agent.kind == "scripted"
    return {
        "schema_version": 1,
        "split": comparison.split,
        "solver_model": effect.agent.model or effect.label,
        "reasoning_effort": effect.agent.reasoning_effort,
        "grading_model": _joined([it.name for it in models]),
        "grading_effort": _joined([it.reasoning_effort for it in models]),
        "graded_by": list(dict.fromkeys(it.label for it in graders)),
        "grader_agreement": [it.model_dump(mode="json") for it in effect.agreement],
        "blinded": trial_wording.is_blind(effect),
        "held_out_claim": comparison.held_out_claim,
        "causal_gpu_effect_claim": False,
        "model_token_usage": usage and usage.model_dump(),
        "model_cost": total_cost([it.model_cost if it else None for it in totals]),
        "retrieval_arm": effect.arm,
        "instructions_sha256": effect.instructions_sha256,
        "uptake": {"trials": effect.uptake_trials, "of": effect.assisted_trials},
        "arms": {
            name: _solver_arm([it for it in effect.trials if it.solver_arm == name])
            for name in SOLVER_ARMS
        },
        "limitations": [
            *([f"The solver is a {SCRIPTED_LABEL}."] if is_scripted else []),
            trial_wording.uptake_text(effect),
            *trial_wording.caveats(effect),
        ],
    }


def _joined(names: list[str | None]) -> str | None:
    return ", ".join(dict.fromkeys(filter(None, names))) or None


def _solver_arm(trials: list[ScoredTrial]) -> dict[str, Any]:
    originals = sorted((it for it in trials if not it.rerun), key=lambda it: it.trial)
    return {
        "total_score": sum(it.score or 0 for it in originals),
        "maximum_score": FULL_MARKS * len(originals),
        "tasks": [_trial(it) for it in originals],
        "emitted_tool_tokens": sum(it.budget.emitted_tool_tokens for it in originals),
        "reruns": [_trial(it) for it in trials if it.rerun],
    }


def _trial(trial: ScoredTrial) -> dict[str, Any]:
    data = trial.model_dump(mode="json")
    keys = ("trial", "task_id", "score", "assessment", "budget", "outcome")
    return {it: data[it] for it in (*keys, "model_token_usage", "model_cost")}
