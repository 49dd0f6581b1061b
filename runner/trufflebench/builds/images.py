"""The images that arms run in: tagged by content, built once, and known by ID."""

from dataclasses import dataclass

import docker
from docker.errors import DockerException
from requests import RequestException

from trufflebench.builds.base_image import DEFAULT_BASE, resolve_base
from trufflebench.builds.bootstrap import BOOTSTRAPPED_LABEL
from trufflebench.builds.builder import build_image
from trufflebench.builds.image_store import find_or_make_image
from trufflebench.builds.recipes import Recipe, read_recipe
from trufflebench.errors import InputError
from trufflebench.locations import bundled_file

__all__ = ["DEFAULT_BASE", "Image", "image_of", "runtime_image"]


@dataclass(frozen=True)
class Image:
    id: str
    tag: str
    base: str  # as it was asked for
    base_id: str
    bootstrapped: bool  # whether a stand-in made from Debian's packages served as the base


def runtime_image(client: docker.DockerClient, base: str = DEFAULT_BASE) -> Image:
    """The image of a CPU arm: Python with the baseline engine's libraries, and ripgrep."""
    return image_of(client, read_recipe(bundled_file("Dockerfile.cuda"), "runtime"), base)


def image_of(client: docker.DockerClient, recipe: Recipe, base: str) -> Image:
    """Build the recipe unless the engine has its image, in which case only the engine is asked."""
    try:
        base_image = resolve_base(client, base)
        base_id = str(base_image.id)
        tag = recipe.tag(base_id)
        image = find_or_make_image(client, tag, lambda: build_image(client, recipe, base_id))
    except (DockerException, RequestException) as error:
        raise InputError(
            f"the Docker engine cannot make the {recipe.stage} image on the base {base!r}: "
            f"{getattr(error, 'explanation', error)}. "
            "Check base_image, and that the engine is running and has free space."
        ) from error
    return Image(str(image.id), tag, base, base_id, BOOTSTRAPPED_LABEL in base_image.labels)
