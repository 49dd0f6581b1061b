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


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_with_an_accent_and_no_mark_is_refused_by_name(tmp_path, encoding):
    with pytest.raises(InputError, match="is UTF-16 with no byte order mark"):
        decode(tmp_path, 'manifest = "mä.json"'.encode(encoding))
