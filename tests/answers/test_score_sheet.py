from io import BytesIO
from zipfile import ZipFile, ZipInfo

import pytest

from trufflebench.support.errors import InputError
from trufflebench.workloads.trials.answers.score_sheet import read_sheet

IDS = ["ans-bbbbbbbb", "ans-cccccccc", "ans-dddddddd"]
B, C, D = IDS
PLAIN = f"id,score,assessment\n{B},3,naïve\n{C},0,\n{D},,\n"
ROWS = [["id", "score", "assessment"], [B, 3, "naïve"], [C, 0.0], [D]]


def workbook(**sheets):
    """The bare bones of an OpenDocument spreadsheet."""

    def cell(it):
        if isinstance(it, str):
            start = '<table:table-cell office:value-type="string">'
            return f"{start}<text:p>{it}</text:p></table:table-cell>"
        return f'<table:table-cell office:value-type="float" office:value="{it}"/>'

    tables = "".join(
        f'<table:table table:name="{name}">'
        + "".join(f"<table:table-row>{''.join(map(cell, it))}</table:table-row>" for it in rows)
        + "</table:table>"
        for name, rows in sheets.items()
    )
    with ZipFile(content := BytesIO(), "w") as archive:
        for name, text in {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f"<office:spreadsheet>{tables}</office:spreadsheet>",
        }.items():
            archive.writestr(ZipInfo(name), text)  # with no time, so that a test's id is steady
    return content.getvalue()


@pytest.fixture
def read(tmp_path):
    def marks(content):
        path = tmp_path / "scores.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_sheet(path, IDS)

    return marks


@pytest.mark.parametrize(
    "content",
    [
        *(PLAIN.encode(it) for it in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252")),
        *(PLAIN.replace("\n", end) for end in ("\r\n", "\r", "\n\n,,\n")),
        PLAIN.replace(",", "\t").replace("3", "3.0"),
        "sep=;\r\n" + PLAIN.replace(",", ";").replace("3", "3,0"),
        PLAIN.replace("3", '"3,00"'),
        PLAIN.replace("3", "3.00E+00"),
        f"{PLAIN}Total,3,\nAverage score,1.5,\n",
        f"```csv\n{PLAIN}```\n",
        workbook(Notes=[["Scored in May"]], Scores=[[], *ROWS]),
        f'Scores by Ada\n\nWho, ASSESSMENT ,Score,ID\n"a,\nb",naïve, 3 ,{B.upper()}\n,,0,{C}',
    ],
)
def test_a_sheet_reads_the_same_however_it_was_saved(read, content):
    assert read(content) == {B: (3, "naïve"), C: (0, "")}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize(
    "words", ["{}[]|^~<>=$ x\u200by", "→→ ≥ 3 ✗", "良い答え 😀", "it reads charset=cp1252 à tort"]
)
def test_a_graders_words_are_kept_however_odd_they_look(read, caplog, encoding, words):
    assert read(f"id,score,assessment\n{B},2,{words}\n".encode(encoding)) == {B: (2, words)}
    assert not caplog.text


def test_a_guessed_code_page_is_named_with_what_it_gives(read, caplog):
    assert read(f"id,score,assessment\n{B},2,хорошо\n".encode("cp1251"))[B].score == 2
    assert "is read as Windows-1252, which gives 'õîðîøî'. If that is garbled" in caplog.text


def test_every_faulty_row_is_named(read):
    rows = [f"{B},5", "ans-cccccccx,1", f"{C},2.5", f"{D},1", ",2", f"{D},", f"{C[:6]},x"]
    with pytest.raises(InputError) as refusal:
        read("\n".join(["id,score", *rows]))
    said = str(refusal.value)
    for fault in (
        "row 2: '5' is no score",
        f"row 3: 'ans-cccccccx' is no answer of this run. Did you mean '{C}'?",
        "row 4: '2.5' is no score",
        f"rows 5 and 7: repeat {D}",
        "row 6: has a score but no id",
        "row 8: 'x' is no score",
    ):
        assert fault in said


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (f"id,score,assessment\n{B},2,5", "row 2: has a cell that is split"),
        (f"id,score\n{B},2,5", "row 2: has a cell that is split"),
        (f"id,score\n{B},-1", "'-1' is no score"),
        (f'id,score,assessment\n{B},2,"open\n{C},1,', "row 2: is not CSV"),
        (f"id,score,Score\n{B},1,2", "two columns `score`"),
        (f"{B},3", "no row that names the columns"),
        (f"id,score\n{B},", "holds no score"),
        (workbook(Ada=ROWS, Bo=ROWS), "has scores on the sheets 'Ada', 'Bo'"),
        (b"PK\x03\x04", "is no workbook that can be read"),
        (b"id,score,\x81\x8d", "is not UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused(read, content, said):
    with pytest.raises(InputError, match=said):
        read(content)
