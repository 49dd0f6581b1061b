"""A chat model as the grader. It is given one blinded answer at a time, and the rubric."""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path

from trufflebench.report.comparison_wording import counted
from trufflebench.support import progress
from trufflebench.support.documents import parse_json
from trufflebench.support.errors import InputError
from trufflebench.workloads.trials.agents.chat_client import ChatClient, Completion, EndpointError
from trufflebench.workloads.trials.answers.items import BlindedAnswer
from trufflebench.workloads.trials.answers.rubrics import rubric
from trufflebench.workloads.trials.answers.score_sheet import Entry
from trufflebench.workloads.trials.answers.scores import (
    FULL_MARKS,
    AnswerGrader,
    Score,
    add_scores,
    load_scores,
    now,
)

_WHOLE_SCORES = [str(score) for score in range(FULL_MARKS + 1)]
_REPLY_FORM = (
    'Reply with one JSON object and nothing else. Give it "assessment", your reason in a sentence '
    f'or two, and then "score", a whole number from 0 to {FULL_MARKS}.'
)


class _UnusableError(Exception):
    """What the model did in place of giving a score."""


def grade_items(
    directory: Path, items: Sequence[BlindedAnswer], client: ChatClient, own_rubric: str | None
) -> list[str]:
    """Each score is stored as it comes, and never asked for again. Gives the ids left unscored."""
    effort = client.endpoint.parameters.get("reasoning_effort")
    grader = AnswerGrader(
        name=client.endpoint.model, is_model=True, reasoning_effort=effort and str(effort)
    )
    instructions = f"{rubric(own_rubric)}\n{_REPLY_FORM}"
    digest = hashlib.sha256(instructions.encode()).hexdigest()
    earlier = load_scores(directory)
    done = {
        (it.answer, it.terms) for it in earlier if (it.grader, it.rubric_sha256) == (grader, digest)
    }
    waiting = [item for item in items if (item.source, item.terms) not in done]
    if kept := len(items) - len(waiting):
        progress.log.info("%s has scored %s already.", grader.name, counted(kept, "answer"))
    if not waiting:
        return []

    client.check()
    unscored = []
    with progress.step(f"Asking {grader.name} to score {counted(len(waiting), 'answer')}") as step:
        for number, item in enumerate(waiting, start=1):
            step.detail = f"{number} of {len(waiting)}"
            try:
                mark = _ask(client, instructions, item)
            except (_UnusableError, EndpointError) as error:
                progress.log.warning("%s has no score: %s", item.id, error)
                unscored.append(item.id)
                if isinstance(error, EndpointError):
                    _stop_if_down(client)
                continue
            given = {"grader": grader, "rubric_sha256": digest, "recorded_at": now()}
            score = Score(answer=item.source, terms=item.terms, **given, **mark._asdict())
            add_scores(directory, [score])
    return unscored


def _stop_if_down(client: ChatClient) -> None:
    """One answer may be too long for an endpoint that can still score the rest."""
    try:
        client.check()
    except InputError as error:
        kept = "The scores so far are kept, and the same command goes on from them."
        raise InputError(*error.problems, kept) from None


def _ask(client: ChatClient, instructions: str, item: BlindedAnswer) -> Entry:
    messages = [{"role": "system", "content": instructions}, {"role": "user", "content": item.text}]
    reply = client.complete(messages)
    try:
        return _mark_in(reply)
    except _UnusableError:
        messages.append({"role": "assistant", "content": reply.text or "(nothing)"})
        messages.append({"role": "user", "content": f"That is no score. {_REPLY_FORM}"})
        return _mark_in(client.complete(messages))


def _mark_in(reply: Completion) -> Entry:
    """Takes only a lone JSON object, since any other number may be quoted from the answer."""
    if reply.refusal or reply.finish_reason in ("length", "content_filter"):
        raise _UnusableError(f"the model stopped short ({reply.refusal or reply.finish_reason})")
    text = (reply.text or "").rpartition("</think>")[2].strip()
    body = re.sub(r"\A```\w*\s*|\s*```\Z", "", text)
    try:
        data = parse_json(Path("reply"), body.encode())
    except InputError:
        data = None
    score = data.get("score") if isinstance(data, dict) else None
    if str(score).removesuffix(".0") not in _WHOLE_SCORES:
        raise _UnusableError(f"the model replied {json.dumps(text[:120])}")
    return Entry(int(float(str(score))), str(data.get("assessment") or ""))
