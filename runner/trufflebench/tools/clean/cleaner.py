"""One `clean`: look and remove under the locks that keep a starting command waiting."""

from collections.abc import Collection
from contextlib import ExitStack

import docker
from docker.errors import DockerException

from trufflebench.builds.engine import connect, engine_errors
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.locations import cache_alone
from trufflebench.telemetry.presence import holding_back_runs
from trufflebench.tools.clean import in_engine, on_disk
from trufflebench.tools.clean.items import CACHE_IN_USE, Kind, Removable


def find_engine(*, needed: bool) -> docker.DockerClient | None:
    try:
        return connect()
    except InputError as error:
        if needed:
            raise
        progress.log.warning("no container or image was looked for: %s", error)
        return None


def clean_up(
    kinds: Collection[Kind], client: docker.DockerClient | None, *, remove: bool
) -> list[Removable]:
    """The leftovers, and the kept things of these kinds."""
    with ExitStack() as held:
        idle = held.enter_context(cache_alone())
        with_images = client is not None and "images" in kinds
        runs = held.enter_context(holding_back_runs()) if with_images else []
        if not remove:
            held.close()  # nobody should wait for a listing
        items: list[Removable] = []
        if client:  # first, since a killed build's cargo may still be writing to the cache
            with engine_errors("list its containers and images"):
                items += in_engine.containers(client, idle=idle)
                if with_images:
                    reason = f"{runs[0]} is live" if runs else None if idle else CACHE_IN_USE
                    gone = {item.name for item in items if not item.kept_because}
                    items += in_engine.images(client, reason, gone)
        items += [*on_disk.in_cache(kinds, idle=idle), *on_disk.in_temporary_directory()]
        if remove and (due := [item for item in items if not item.kept_because]):
            _remove_all(due)
    return items


def _remove_all(items: list[Removable]) -> None:
    with progress.step("Removing") as step:
        for item in items:
            step.detail = item.name
            try:
                item.remove()
                item.removed = True
            except (OSError, DockerException) as error:
                item.error = str(getattr(error, "explanation", None) or error)
