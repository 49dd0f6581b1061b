"""The score sheet: written blank, and read back however a spreadsheet saved it."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import python_calamine

from trufflebench.support import progress
from trufflebench.support.documents import closest, quoted, read_bytes, repeated, some
from trufflebench.support.errors import InputError, Problems
from trufflebench.workloads.trials.answers.scores import FULL_MARKS

_COLUMNS = ("id", "score", "assessment")
_OTHER_NAMES = {"answer id": "id", "comment": "assessment", "notes": "assessment"}
_EXCELS_PLAIN_CSV = "cp1252"
_ENCODINGS = ["utf_8", "utf_16", "utf_16_be", "utf_16_le", "utf_32", _EXCELS_PLAIN_CSV]
_DELIMITERS = ",;\t|"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_NO_ANSWER = re.compile(r"(?:(?:grand )?total|sum|mean|average)\b.*|```")  # or a code fence's end
_SCORE = re.compile(rf"\+?0*([0-{FULL_MARKS}])(?:[.,]0*)?(?:e[+-]?0+)?")


class Entry(NamedTuple):
    score: int
    assessment: str


def blank_sheet(ids: Iterable[str]) -> str:
    """It holds only our own text, so it has no formula that a spreadsheet could run."""
    return "".join([",".join(_COLUMNS) + "\n", *(f"{answer_id},,\n" for answer_id in ids)])


def read_sheet(path: Path, known_ids: Collection[str]) -> dict[str, Entry]:
    """By id. A row with a blank score is passed over. Any fault refuses the whole file."""
    problems, marks = Problems(), {}
    rows_of: dict[str, list[str]] = {}
    for number, cells in _records(path, problems):
        answer_id, score = _plain(cells["id"]), _plain(cells["score"])
        if not (answer_id or score) or _NO_ANSWER.fullmatch(answer_id):
            continue
        if answer_id in known_ids:
            rows_of.setdefault(answer_id, []).append(str(number))
        else:
            problems.add(path, f"row {number}", _unknown(answer_id, known_ids))
        if valid := _SCORE.fullmatch(score):
            marks[answer_id] = Entry(int(valid[1]), cells.get("assessment", "").strip())
        elif score:
            advice = f"Give a whole number from 0 to {FULL_MARKS}, or leave it blank."
            problems.add(path, f"row {number}", f"{quoted(cells['score'])} is no score. {advice}")
    for answer_id, rows in rows_of.items():
        if rows[1:]:
            problems.add(path, f"rows {' and '.join(rows)}", f"repeat {answer_id}. Keep one.")
    if problems.found:
        raise InputError(*problems.found, "Nothing was imported.")
    if not marks:
        raise InputError(f"{path}: holds no score. Fill in the column `score`, and save it.")
    _name_blanks([it for it in rows_of if it not in marks])
    return marks


def _name_blanks(ids: list[str]) -> None:
    """A workbook's cell that holds an error reads as blank too."""
    if ids:
        progress.log.info(
            "These answers were skipped, as their score is blank or an error: %s.", some(ids)
        )


def _unknown(answer_id: str, known_ids: Collection[str]) -> str:
    if not answer_id:
        return "has a score but no id. Add the id, or remove the row."
    meant = closest(answer_id, known_ids)
    is_slip = meant and len(set(enumerate(meant)) - set(enumerate(answer_id))) <= 2
    advice = f"Did you mean {meant!r}?" if is_slip else "Use the sheet that was exported from it."
    return f"{quoted(answer_id)} is no answer of this run. {advice}"


def _plain(cell: str) -> str:
    """The cell without the invisible characters and quotes that a spreadsheet may add."""
    cell = re.sub("[\u200b-\u200f\ufeff]", "", unicodedata.normalize("NFKC", cell))
    return re.sub("[\u2010-\u2015]", "-", cell).strip().strip("'\"").lower()


def _records(path: Path, problems: Problems) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows under the header, by column, and numbered as a spreadsheet shows them."""
    content = read_bytes(path)
    text = _as_csv(path, content) if content.startswith(_WORKBOOKS) else _decode(path, content)
    text = re.sub(r'(?i)\A"?sep=."?[,;\t]*(?:\r\n|\r|\n)', "", text)
    delimiter = next((it for it in _DELIMITERS if _has_header(text, it)), None)
    if delimiter is None:
        raise InputError(
            f"{path}: has no row that names the columns `id` and `score`, or is in an unknown "
            "encoding. Keep the header of the exported sheet, and save it as CSV UTF-8."
        )
    header: list[str] = []
    number = 0
    try:
        for number, row in enumerate(_rows(text, delimiter, strict=True), start=1):
            if names := _as_header(row):  # again, if sheets were joined
                header = names
                for name in set(repeated(names)) & set(_COLUMNS):
                    problems.add(path, f"row {number}", f"has two columns `{name}`. Keep one.")
            elif header and _is_split(header, row, delimiter):
                advice = f"Put a cell that holds {delimiter!r} in double quotes."
                problems.add(path, f"row {number}", f"has a cell that is split in two. {advice}")
            elif header:
                yield number, dict(zip(header, [*row, *[""] * len(header)], strict=False))
    except csv.Error as error:
        problems.add(path, f"row {number + 1}", f"is not CSV ({error}). Check its double quotes.")


def _is_split(header: list[str], row: list[str], delimiter: str) -> bool:
    """An unquoted 2,5 would otherwise pass for a 2 with the assessment 5."""
    after = header.index("score") + 1
    is_text = header[after : after + 1] == ["assessment"]
    decimals = "".join(row[after : after + 1]) if delimiter == "," and is_text else ""
    return decimals.isdigit() or any(cell.strip() for cell in row[len(header) :])


def _rows(text: str, delimiter: str, *, strict: bool) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline=None)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _has_header(text: str, delimiter: str) -> bool:
    try:
        return any(map(_as_header, _rows(text, delimiter, strict=False)))
    except csv.Error:
        return False


def _as_header(row: list[str]) -> list[str] | None:
    names = [re.sub(r"\s*\(.*\)$", "", _plain(cell)).replace("_", " ") for cell in row]
    names = [it if _OTHER_NAMES.get(it, it) in names else _OTHER_NAMES[it] for it in names]
    return names if "id" in names and "score" in names else None


def _as_csv(path: Path, content: bytes) -> str:
    """The one sheet of a workbook that has the header, with each formula's last result."""
    try:
        book = python_calamine.load_workbook(io.BytesIO(content))
        sheets = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            for name in book.sheet_names
        }
    except python_calamine.CalamineError as error:
        raise InputError(
            f"{path}: is no workbook that can be read ({error}). Save its sheet as CSV UTF-8."
        ) from error
    found = {}
    for name, cells in sheets.items():
        csv.writer(text := io.StringIO(), delimiter="\t").writerows(cells)
        if _has_header(text.getvalue(), "\t"):
            found[name] = text.getvalue()
    if len(found) > 1:
        raise InputError(
            f"{path}: has scores on the sheets {', '.join(map(quoted, found))}. "
            "Save each as a file of its own, and import it under its grader's name."
        )
    return "".join(found.values())


def _decode(path: Path, content: bytes) -> str:
    # By default it refuses text that looks unlike prose, and obeys a `charset=` in a comment.
    readings = charset_normalizer.from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False
    )
    if not readings:
        raise InputError(f"{path}: is not UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8.")
    # It ranks readings by how they look, which can put a garbled one first. The right one shows
    # the header, and bytes that are valid UTF-8 are UTF-8.
    reading = min(readings, key=lambda it: ("score" not in str(it).lower(), it.encoding != "utf_8"))
    unsure = (word for word in re.split(r"[\s,;]", str(reading)) if not word.isascii())
    if reading.encoding == _EXCELS_PLAIN_CSV and (example := next(unsure, None)):
        progress.log.warning(
            "%s is not UTF-8 and does not name its encoding, so it is read as Windows-1252, which "
            "gives %s. If that is garbled, save the sheet as CSV UTF-8 and import it again.",
            path,
            quoted(example),
        )
    return str(reading)
