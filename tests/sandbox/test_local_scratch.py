from trufflebench.sandbox.local import LocalBackend
from trufflebench.support.locations import is_scratch_live


def test_scratch_has_the_mark_by_which_clean_knows_it():
    with LocalBackend().scratch() as scratch:
        assert is_scratch_live(scratch)
    assert not scratch.exists()
