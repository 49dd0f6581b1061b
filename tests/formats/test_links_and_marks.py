import pytest

from trufflebench.support.errors import InputError
from trufflebench.support.fields import resolve_path
from trufflebench.support.saved import decode


def test_a_linked_file_means_what_lies_beside_the_link_or_else_beside_itself(tmp_path):
    (tmp_path / "real").mkdir()
    for name in ("real/bench.toml", "real/only", "real/both", "both"):
        (tmp_path / name).touch()
    (link := tmp_path / "link.toml").symlink_to("real/bench.toml")
    found = [resolve_path(name, link) for name in ("only", "both", "neither")]
    assert found == [tmp_path / "real/only", tmp_path / "both", tmp_path / "neither"]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("mä".encode("cp1252"), r"is not UTF-8 \(byte 1\)"),
        (b"\xef\xbb\xbfm\xe4", r"is not UTF-8 \(byte 4\)"),
        ("mä".encode("utf-16-be"), r"is not UTF-8 \(byte 3\)"),
        ("mä".encode("utf-16")[:-1], r"is not UTF-16-LE \(byte 4\)"),
        ("ma".encode("utf-16-le"), "is UTF-16 with no byte order mark"),
    ],
)
def test_bytes_that_are_no_text_are_refused_with_the_cause_and_the_fix(tmp_path, content, said):
    with pytest.raises(InputError, match=rf"{said}\. Save it as UTF-8\."):
        decode(tmp_path, content)
