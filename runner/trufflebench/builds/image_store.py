"""Looking an image up in the engine, and making it once if it is not there."""

from collections.abc import Callable

import docker
from docker.errors import ImageNotFound
from docker.models.images import Image as EngineImage

from trufflebench.support.locations import taking_turns
from trufflebench.support.locks import host_lock

# The ID of the image that one of ours extends. The containerd store does not keep track of it.
PARENT_LABEL = "trufflebench.parent"


def find_image(client: docker.DockerClient, reference: str) -> EngineImage | None:
    try:
        return client.images.get(reference)
    except ImageNotFound:
        return None


def find_or_make_image(
    client: docker.DockerClient, tag: str, make: Callable[[], None]
) -> EngineImage:
    """Of several callers that miss the same tag, one calls `make` and the others wait."""
    if image := find_image(client, tag):
        return image
    # Runs with other caches share the engine, and a second build would change the tag's ID.
    # All the tags of a name share one host lock, or their files would fill the lock directory.
    name = tag.partition(":")[0].rpartition("/")[2]
    with (
        taking_turns(tag, f"make {tag}"),
        host_lock(f"image-{name}", f"the lock on building {name}"),
    ):
        if find_image(client, tag) is None:
            make()
        return client.images.get(tag)
