"""The image that ours are built on: the engine's own copy, a pulled one, or a bootstrapped one."""

import os

import docker
from docker.errors import DockerException
from docker.models.images import Image as EngineImage
from requests import RequestException

from trufflebench import progress
from trufflebench.builds.bootstrap import bootstrap_base
from trufflebench.builds.image_store import find_image, find_or_make_image
from trufflebench.errors import InputError
from trufflebench.formats.config import DEFAULT_BASE

BOOTSTRAP_TAG = "trufflebench-base:bookworm"
PULL_VARIABLE = "TRUFFLEBENCH_PULL"


class _NotPulledError(Exception):
    """Its text is the reason."""


def resolve_base(client: docker.DockerClient, base: str) -> EngineImage:
    if image := find_image(client, base):
        return image
    if base == DEFAULT_BASE and (image := find_image(client, BOOTSTRAP_TAG)):
        return image
    try:
        return _pull(client, base)
    except _NotPulledError as reason:
        problem = f"{base} is not in the engine and cannot be pulled ({reason})"
    if base != DEFAULT_BASE:
        raise InputError(
            f"the base image {problem}. Correct base_image, or bring it with `docker load`."
        )
    progress.log.warning(
        "%s, so an equivalent is bootstrapped from Debian's packages, as %s", problem, BOOTSTRAP_TAG
    )
    return find_or_make_image(client, BOOTSTRAP_TAG, lambda: bootstrap_base(client, BOOTSTRAP_TAG))


def _pull(client: docker.DockerClient, base: str) -> EngineImage:
    policy = os.environ.get(PULL_VARIABLE) or "missing"
    if policy == "never":
        raise _NotPulledError(f"{PULL_VARIABLE}=never")
    if policy != "missing":
        raise InputError(f"{PULL_VARIABLE} is {policy!r}. Set it to 'missing' or 'never'.")
    try:
        with progress.step(f"Pulling {base}") as step:
            for message in client.api.pull(base, stream=True, decode=True):
                if "error" in message:
                    raise _NotPulledError(message["error"])
                step.detail = message.get("status", "")
    except (DockerException, RequestException) as error:
        raise _NotPulledError(getattr(error, "explanation", error)) from error
    return client.images.get(base)
