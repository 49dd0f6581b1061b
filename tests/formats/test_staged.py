import shutil

from trufflebench.record.events import Caution
from trufflebench.record.journal import Journal, read_events
from trufflebench.record.seals import read_seals, seal
from trufflebench.record.staged import adopt, adopt_leftovers, staging_for


def write(folder, number):
    journal = Journal(folder)
    with journal.at(pass_number=number):
        journal.event(Caution(message=f"from {number}"))


def test_passes_join_their_arm_whole_and_once_however_they_ended(tmp_path):
    arm = Journal(tmp_path / "a").directory
    killed, finished, _unstarted = (staging_for(arm, number) for number in (1, 2, 3))
    write(killed, 1)
    with (killed / "events.jsonl").open("a") as events:
        events.write('{"type": "warn')
    write(finished, 2)
    seal(finished, "finished", pass_number=2, part="A01")
    shutil.copytree(finished, tmp_path / "copy")
    adopt(finished)
    shutil.copytree(tmp_path / "copy", finished)  # as if killed before its folder was removed
    adopt_leftovers(arm)
    assert [it.message for _, it in read_events(arm, Caution)] == ["from 2", "from 1"]
    seals = [(it.kind, it.pass_number, it.part) for it in read_seals(arm)]
    assert seals == [("finished", 2, "A01"), ("cut_short", 1, None)]
    assert not list(arm.glob("*/"))
