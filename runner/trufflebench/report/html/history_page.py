"""A history as one page: what changed, then a chart of each figure with a line for each arm."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from trufflebench.report import history_wording as wording
from trufflebench.report.html.colours import colour
from trufflebench.report.html.document import write_page
from trufflebench.report.html.drawing import Axis, Chart, Dot, Line
from trufflebench.report.publishing import published_command
from trufflebench.verdicts.history import History, Series
from trufflebench.verdicts.ranking import FEW_ARMS

_MOST_LABELS = 4
_MARK_COLOURS = {"better": "#2a9d5c", "worse": "#d6453d"}


def write_history(history: History, path: Path, *, force: bool = False) -> None:
    arms = list(dict.fromkeys(it.arm for it in history.series))
    colours = {name: colour(number) for number, name in enumerate(arms)}
    groups = {"": arms} if len(arms) <= FEW_ARMS else {it: [it] for it in arms}
    write_page(
        *(path, "history.html", [], force),
        history=history,
        words=wording,
        command_text=published_command,
        charts={name: list(_charts(history, own, colours)) for name, own in groups.items()},
    )


def _charts(history: History, arms: Sequence[str], colours: Mapping[str, str]) -> Iterator[Chart]:
    by_title: dict[str, list[Series]] = defaultdict(list)
    for series in (it for it in history.series if it.arm in arms):
        by_title[series.title].append(series)
    last = len(history.runs) - 1
    labelled = range(last, -1, -max(1, -(-last // (_MOST_LABELS - 1))))
    labels = [(it, wording.run_label(history.runs[it])) for it in labelled]
    x = Axis(f"runs, by {history.ordered_by}", last + 0.5, -0.5, labels=labels)
    for title, own in by_title.items():
        lines = [
            Line(
                it.arm,
                colours[it.arm],
                [(n, of and of * it.scale) for n, of in enumerate(it.values)],
            )
            for it in own
        ]
        top = own[0].full_marks or 1.1 * max(y or 0 for it in lines for _, y in it.points)
        changes = [it for it in history.changes if any(it.series is of for of in own)]
        marks = [
            Line(
                "",
                _MARK_COLOURS[it.direction],
                [(it.place - 0.5, y) for y in (0, top)],
                is_dashed=True,
            )
            for it in changes
        ]
        dots = [
            Dot(
                f"{it.arm} at {it.run}: {wording.change_text(it)}",
                _MARK_COLOURS[it.direction],
                it.place,
                (it.series.values[it.place] or 0) * it.series.scale,
            )
            for it in changes
        ]
        notes = [] if own[0].is_judged else ["Not judged, since it depends on the host."]
        yield Chart(title, x, Axis(own[0].unit, top), [*marks, *lines], dots, notes=notes)
