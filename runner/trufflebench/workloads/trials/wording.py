"""What a comparison says of trials, as plain text. Each output escapes it in its own way."""

from collections import Counter
from collections.abc import Callable, Iterator

from trufflebench.report import comparison_wording as wording
from trufflebench.report.comparison_figures import NO_FIGURE, Row, filled, fixed, mean_text
from trufflebench.report.comparison_wording import counted
from trufflebench.verdicts.comparison import Figures, ScoredTrial, TrialEffect
from trufflebench.verdicts.likeness import some
from trufflebench.verdicts.metrics import ANSWER_SCORE, METRICS
from trufflebench.workloads.trials.answers.scores import FULL_MARKS
from trufflebench.workloads.trials.events import ASSISTED, ORDINARY, SolverArm
from trufflebench.workloads.trials.summary import SolverArmTotals

SOLVER_ARMS: tuple[SolverArm, ...] = (ORDINARY, ASSISTED)


def heading(effect: TrialEffect) -> str:
    return f"Trials through {effect.arm} ({effect.label})"


def basis(effect: TrialEffect) -> str:
    repeats = f", {effect.repeats} repeats averaged" if effect.repeats > 1 else ""
    return f"{ASSISTED} against {ORDINARY}, as assigned: {counted(effect.tasks, 'task')}{repeats}"


def uptake_text(effect: TrialEffect) -> str:
    assigned = counted(effect.assisted_trials, "assisted trial")
    text = f"Uptake: {effect.uptake_trials:,} of {assigned} searched through {effect.arm}, ready."
    if not effect.uptake_trials:
        return f"{text} So this says nothing of its search."
    if effect.uptake_trials < effect.assisted_trials:
        return f"{text} The others count too: this is the effect of offering it."
    return text


def scoring_text(effect: TrialEffect) -> str:
    originals = [it for it in effect.trials if not it.rerun]
    graders = Counter(it.grader.label for it in originals if it.grader)
    answers = graders.total() + effect.unscored_trials
    parts = []
    if graders:
        by = ", ".join(f"{count:,} by {label}" for label, count in graders.items())
        parts.append(f"Answers scored blind: {by}.")
    if effect.unscored_trials:
        parts.append(
            f"No effect on scores yet, with {effect.unscored_trials:,} of "
            f"{counted(answers, 'answer')} unscored: see `trufflebench answers`."
        )
    if silent := len(originals) - answers:
        parts.append(f"Scored 0 for giving no answer: {counted(silent, 'trial')}.")
    return " ".join(parts)


def caveats(effect: TrialEffect) -> Iterator[str]:
    yield scoring_text(effect)
    if stopped := [
        it.trial
        for it in effect.trials
        if not it.rerun and it.outcome in ("interrupted", "not_run")
    ]:
        yield f"Stopped with the run, and counted as they stood: {some(stopped)}."
    if reruns := [it.trial for it in effect.trials if it.rerun]:
        yield f"Reruns are kept beside their originals, in no figure: {some(reruns)}."


def footnotes(effect: TrialEffect) -> Iterator[str]:
    yield from caveats(effect)
    yield from wording.verdict_notes(effect.comparisons, effect.withheld, labels(effect))


def labels(effect: TrialEffect) -> dict[str, str]:
    return {ANSWER_SCORE.name: effect.score_label} if effect.score_label else {}


def figure_rows(effect: TrialEffect) -> list[Row]:
    """A cell for each of SOLVER_ARMS."""
    means = [
        (
            wording.metric_title(metric.name, labels(effect)),
            [mean_text(metric, Figures(means=effect.means[it])) for it in SOLVER_ARMS],
        )
        for metric in METRICS.values()
    ]
    totals = [effect.totals.get(it) for it in SOLVER_ARMS]
    outcomes = dict.fromkeys(outcome for it in totals if it for outcome in it.outcomes)
    counts = [
        (
            f"Outcome: {outcome_text(outcome)}",
            [str(it.outcomes.get(outcome, 0)) if it else NO_FIGURE for it in totals],
        )
        for outcome in outcomes
    ]
    others = [
        (title, [cell(it) if it else NO_FIGURE for it in totals]) for title, cell in _TOTALS.items()
    ]
    return filled([*means, *others, *counts])


def outcome_text(outcome: str) -> str:
    return outcome.replace("_", " ")


def trial_facts(trial: ScoredTrial) -> Iterator[str]:
    yield outcome_text(trial.outcome)
    if trial.score is None:
        yield "unscored"
    else:
        by = f" by {trial.grader.label}" if trial.grader else ""
        yield f"score {trial.score} of {FULL_MARKS}{by}"
    if trial.evidence and trial.evidence.lines_total:
        lines = counted(trial.evidence.lines_total, "labelled line")
        yield f"{trial.evidence.lines_seen} of {lines} seen"
    yield counted(trial.budget.admitted_attempts, "call")
    yield counted(trial.budget.emitted_tool_tokens, "token")
    if trial.uptake:
        yield f"{trial.uptake.ready_searches} of {trial.uptake.searches} searches ready"
    if trial.rerun:
        yield "a rerun, in no figure"


def _model_tokens(totals: SolverArmTotals) -> str:
    usage = totals.model_token_usage
    return f"{usage.prompt_tokens:,} in, {usage.completion_tokens:,} out" if usage else NO_FIGURE


_TOTALS: dict[str, Callable[[SolverArmTotals], str]] = {
    "Trials that saw a labelled line": lambda it: f"{it.trials_with_evidence} of {it.trials}",
    "Their tokens to the first": lambda it: fixed(it.mean_tokens_to_first_line, 0),
    "Model tokens in all": _model_tokens,
}
