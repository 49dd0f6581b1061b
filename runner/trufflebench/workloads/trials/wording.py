"""What a comparison says of trials, as plain text. Each output escapes it in its own way."""

from collections import Counter
from collections.abc import Iterator

from trufflebench.report.comparison_wording import counted, verdict_notes
from trufflebench.report.figures import filled, mean_rows
from trufflebench.report.presentation import NO_FIGURE, Row, fixed, share
from trufflebench.support.documents import some
from trufflebench.verdicts.comparison import Effect, Figures, TableRow
from trufflebench.workloads.trials.answers.agreement import is_disputed
from trufflebench.workloads.trials.answers.scores import counting
from trufflebench.workloads.trials.bill import MODEL_COST, MODEL_TOKENS
from trufflebench.workloads.trials.effects import TrialEffect
from trufflebench.workloads.trials.events import ASSISTED, ORDINARY, SOLVER_ARMS, outcome_text
from trufflebench.workloads.trials.results import (
    ANSWER_SCORE,
    LINE_RECALL,
    METRICS,
    TOOL_TOKENS,
    WORKLOAD,
)
from trufflebench.workloads.trials.summary import SolverArmTotals


def _model_tokens(totals: SolverArmTotals) -> str:
    usage = totals.model_token_usage
    if usage is None:
        return NO_FIGURE
    cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
    return f"{usage.prompt_tokens:,} in{cached}, {usage.completion_tokens:,} out"


def _dollars(totals: SolverArmTotals) -> str:
    return fixed(totals.model_cost, MODEL_COST.digits)


def _model_tokens_per_trial(totals: SolverArmTotals) -> str:
    usage = totals.model_token_usage
    return fixed(usage.total_tokens / totals.trials if usage else None)


# The run's table shows each of these for both solver arms, and an effect's table the headline ones.
TOTALS: list[Row[SolverArmTotals]] = [
    Row("Answered", lambda it: share(it.outcomes.get("answered", 0), it.trials)),
    Row(LINE_RECALL.title, lambda it: fixed(it.mean_line_recall, 3)),
    Row("Labels seen in part", lambda it: share(it.labels_seen, it.labels_total)),
    Row("Labels seen whole", lambda it: share(it.labels_whole, it.labels_total)),
    Row(
        "Trials that saw a labelled line",
        lambda it: share(it.trials_with_evidence, it.trials),
        is_headline=True,
    ),
    Row(
        "Tokens until they saw one",
        lambda it: fixed(it.mean_tokens_to_first_line),
        is_headline=True,
    ),
    Row("Calls per trial", lambda it: fixed(it.admitted_attempts / it.trials, 1)),
    Row("Dollars in all", _dollars, is_headline=True),
    Row(MODEL_TOKENS.title, _model_tokens_per_trial),
    Row(TOOL_TOKENS.title, lambda it: fixed(it.emitted_tool_tokens / it.trials)),
]


def described(effect: TrialEffect) -> Effect:
    repeats = f", {effect.repeats} repeats averaged" if effect.repeats > 1 else ""
    tasks = counted(effect.tasks, "task")
    return Effect(
        workload=WORKLOAD,
        arm=effect.arm,
        label=effect.label,
        conditions=SOLVER_ARMS,
        means=(effect.means[ORDINARY], effect.means[ASSISTED]),
        comparisons=effect.comparisons,
        task_changes=effect.task_changes,
        heading=f"Trials through {effect.arm} ({effect.label})",
        in_words=("ordinary tools alone", f"having {effect.arm}"),
        basis=f"{ASSISTED} against {ORDINARY}, as assigned: {tasks}{repeats}",
        remark=uptake_text(effect),
        is_in_doubt=effect.uptake_trials != effect.assisted_trials,
        rows=filled(_rows(effect)),
        notes=[
            *caveats(effect),
            *(it.text for it in effect.agreement),
            *verdict_notes(effect.comparisons, effect.withheld),
        ],
        hint="--transcript TRIAL or TASK prints transcripts. The report holds them all.",
        link="Transcripts",
    )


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
    graders = Counter(it.graded_by for it in originals if it.marks)
    answers = graders.total() + effect.unscored_trials
    parts = []
    if graders:
        by = ", ".join(f"{count:,} by {label}" for label, count in graders.items())
        how = "blind" if is_blind(effect) else "although they could show the arm"
        rubric = f", by the rubric {effect.own_rubric[:8]}" if effect.own_rubric else ""
        parts.append(f"Answers scored {how}{rubric}: {by}.")
    if effect.scores_by_other_rubrics:
        others = counted(effect.scores_by_other_rubrics, "score")
        parts.append(f"No figure includes the {others} given under another rubric.")
    if effect.unscored_trials:
        parts.append(
            f"No effect on scores yet, with {effect.unscored_trials:,} of "
            f"{counted(answers, 'answer')} unscored: see `trufflebench answers`."
        )
    if silent := len(originals) - answers:
        parts.append(f"Scored 0 for giving no answer: {counted(silent, 'trial')}.")
    return " ".join(parts)


def is_blind(effect: TrialEffect) -> bool:
    return all(it.terms.is_blind for trial in effect.trials for it in counting(trial.marks))


def grader_notes(effect: TrialEffect) -> Iterator[str]:
    yield from (it.text for it in effect.agreement)
    yield from _disagreements(effect)


def _disagreements(effect: TrialEffect) -> Iterator[str]:
    gains = {
        it.grader: it.means[ASSISTED] - it.means[ORDINARY] for it in effect.graders if it.means
    }
    if min(gains.values(), default=0) < 0 < max(gains.values(), default=0):
        each = ", ".join(f"{gain:+.2f} by {grader.label}" for grader, gain in gains.items())
        yield f"The graders disagree on which way the effect goes: {each}."
    if disputed := [it.trial for it in effect.trials if is_disputed(it.marks) and not it.rerun]:
        yield f"Disputed: {some(disputed)}. See `trufflebench answers graders`."


def caveats(effect: TrialEffect) -> Iterator[str]:
    yield scoring_text(effect)
    yield from _disagreements(effect)
    if stopped := [
        it.trial
        for it in effect.trials
        if not it.rerun and it.outcome in ("interrupted", "not_run")
    ]:
        yield f"The run stopped before these trials ended. They still count: {some(stopped)}."
    if hosts := sorted({it.run_by for it in effect.trials if it.run_by}):
        yield f"The ordinary trials are the same as those of {some(hosts)}, and were paid for once."
    if replaced := [it.trial for it in effect.trials if it.replaced]:
        lost = counted(len(replaced), "trial")
        yield f"An outage or a kill made it necessary to repeat {lost}: {some(replaced)}."
    if reruns := [it.trial for it in effect.trials if it.rerun]:
        yield f"Reruns are kept beside their originals, in no figure: {some(reruns)}."


def _rows(effect: TrialEffect) -> Iterator[TableRow]:
    means = [
        Figures(means=effect.means[it], lower_bounds=effect.lower_bounds[it]) for it in SOLVER_ARMS
    ]
    score, *others = mean_rows(METRICS, means, {ANSWER_SCORE.name: effect.score_label})
    yield score
    for one in effect.graders if effect.graders[1:] else ():
        cells = [fixed((one.means or {}).get(it), 3) for it in SOLVER_ARMS]
        yield TableRow(f"  by {one.grader.label} alone", cells)
    yield from others
    totals = [effect.totals.get(it) for it in SOLVER_ARMS]
    headline = [row for row in TOTALS if row.is_headline]
    for row in (*headline, Row("Model tokens in all", _model_tokens)):
        yield TableRow(row.title, [row.text(it) if it else NO_FIGURE for it in totals])
    for outcome in dict.fromkeys(outcome for it in totals if it for outcome in it.outcomes):
        counts = [str(it.outcomes.get(outcome, 0)) if it else NO_FIGURE for it in totals]
        yield TableRow(f"Outcome: {outcome_text(outcome)}", counts)
