"""The engine is shared, so `clean` is shown only what each test made."""

import io
import tarfile
import threading
import time
import uuid
from contextlib import suppress
from types import SimpleNamespace

import pytest
from docker.errors import NotFound

from tests.clean.commands import SCRATCH, command
from trufflebench.telemetry.presence import holding_back_runs, live_runs, present
from trufflebench.tools.clean import in_engine
from trufflebench.tools.clean.cleaner import clean_up


class OwnPart:
    """The real engine's API, with listings cut down to the IDs that were made here."""

    def __init__(self, api):
        self._api, self.made = api, []
        self.remove_container, self.remove_image = api.remove_container, api.remove_image

    def containers(self, **options):
        return [it for it in self._api.containers(**options) if it["Id"] in self.made]

    def images(self, **options):
        return [it for it in self._api.images(**options) if it["Id"] in self.made]

    def base(self, tag, labels=""):
        packed, label = io.BytesIO(), [f"LABEL trufflebench.image=runtime {labels}"]
        with tarfile.open(fileobj=packed, mode="w") as archive:
            archive.addfile(tarfile.TarInfo(uuid.uuid4().hex))
        self._api.import_image_from_data(packed.getvalue(), *tag.split(":"), changes=label)
        self.made.append(self._api.inspect_image(tag)["Id"])
        return self.made[-1]

    def container(self, image, name=None, probe=None):
        binds = self._api.create_host_config(binds=[f"{probe}:/probe"] if probe else [])
        created = self._api.create_container(image, ["none"], name=name, host_config=binds)
        self.made.append(created["Id"])
        return self.made[-1]

    def derived(self, image, tag=":"):
        draft = self.container(image)
        self.made.append(self._api.commit(draft, *tag.split(":"))["Id"])
        self.remove_container(draft)
        return self.made[-1]

    def clean(self, *kinds):
        items = clean_up(kinds, SimpleNamespace(api=self), remove=True)
        found = [item for item in items if item.type in ("container", "image")]
        assert [item.error for item in found if item.error] == []
        return {item.name: item.kept_because for item in found}


def new_tag(repository):
    return f"{repository}:{uuid.uuid4().hex[:16]}"


@pytest.fixture
def own(engine):
    part = OwnPart(engine.api)
    yield part
    for made in reversed(part.made):
        with suppress(NotFound):
            (part.remove_image if ":" in made else part.remove_container)(made, force=True)


@pytest.mark.docker
def test_only_this_caches_dead_containers_go(own, place, monkeypatch):
    image = own.base(new_tag("trufflebench-test"))
    sandbox, foreign = (f"trufflebench-pass-{uuid.uuid4().hex[:8]}" for _ in range(2))
    foreign = foreign.replace("pass", "agent-pass")
    job = f"trufflebench-job-{uuid.uuid4().hex}"
    own.container(image, foreign, place / "other/scratch/pass-abcd1234")
    own.container(image, job)
    users_own = own.container(image)  # which inherits the image's label
    with command(SCRATCH) as run:
        own.container(image, sandbox, run.stdout.readline().split()[1])
        kept = own.clean()
    assert kept == {
        sandbox: "its run is live",
        foreign: f"it belongs to the cache {place}/other",
        job: "it is under an hour old, and may be a live build's",
    }
    assert own.clean() == kept | {sandbox: None}
    monkeypatch.setattr(in_engine, "_LONGEST_JOB_SECONDS", -1)
    own.clean()
    assert {it["Id"] for it in own.containers(all=True)} == {own.made[1], users_own}


@pytest.mark.docker
def test_images_go_unless_something_else_needs_them(own):
    base, arm, users = map(new_tag, ("trufflebench-test", "trufflebench-test", "someones-own"))
    base_id = own.base(base)
    own.derived(own.derived(base_id), arm)
    users_id = own.derived(base_id, users)
    with present("bench.toml"):
        assert all("run of bench.toml" in why for why in own.clean("images").values())
    assert own.clean("images") == {arm: None, base: f"{users} is built on it"}
    assert {it["Id"] for it in own.images(all=True)} == {base_id, users_id}
    own.remove_image(users)
    assert own.clean("images") == {base: None}
    assert own.images(all=True) == []


@pytest.mark.docker
def test_our_label_links_images_whose_parents_the_engine_does_not_know(own):
    base, runtime = new_tag("trufflebench-test"), new_tag("trufflebench-test")
    runtime_id = own.base(runtime, f"trufflebench.parent={own.base(base)}")
    container = own.container(runtime_id)
    assert own.clean("images") == {
        runtime: f"the container {container[:12]} uses it",
        base: f"{runtime} is built on it",
    }


def test_no_run_becomes_live_while_images_are_being_removed():
    run = present("bench.toml")
    with holding_back_runs() as before:
        starting = threading.Thread(target=run.__enter__)
        starting.start()
        time.sleep(0.1)
        assert before == live_runs() == []
    starting.join()
    assert len(live_runs()) == 1
    run.__exit__(None, None, None)
