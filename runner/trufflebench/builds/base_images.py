"""Getting the base image: from the engine, from a registry, or from Debian's packages."""

import os
import warnings
from typing import Any

import docker
from docker import auth
from docker.errors import DockerException
from docker.models.images import Image as EngineImage
from docker.utils import parse_repository_tag
from requests import RequestException

from trufflebench.builds.bootstrap import bootstrap_base
from trufflebench.builds.debian_releases import release_of
from trufflebench.builds.engine import error_in, find_image, find_or_make_image
from trufflebench.support import progress
from trufflebench.support.errors import InputError
from trufflebench.support.previews import stop_any_preview

PULL_VARIABLE = "TRUFFLEBENCH_PULL"


class _NotPulledError(Exception):
    """Its text is the reason."""


def resolve_base(client: docker.DockerClient, base: str) -> EngineImage:
    """The engine's own copy, else a pulled one, else one that is bootstrapped."""
    if image := find_image(client, base):
        return image
    release = release_of(base)
    if release and (image := find_image(client, release.bootstrap_tag)):
        return image
    stop_any_preview()
    try:
        return _pull(client, base)
    except _NotPulledError as reason:
        problem = f"{base} is not in the engine and cannot be pulled ({reason})"
    if release is None:
        raise InputError(
            f"the base image {problem}. Correct base_image, or bring it with `docker load`."
        )
    tag = release.bootstrap_tag
    progress.log.warning(
        "%s, so an equivalent is bootstrapped from Debian's packages, as %s", problem, tag
    )
    return find_or_make_image(client, tag, lambda: bootstrap_base(client, tag, release))


def _pull(client: docker.DockerClient, base: str) -> EngineImage:
    policy = os.environ.get(PULL_VARIABLE) or "missing"
    if policy == "never":
        raise _NotPulledError(f"{PULL_VARIABLE}=never")
    if policy != "missing":
        raise InputError(f"{PULL_VARIABLE} is {policy!r}. Set it to 'missing' or 'never'.")
    login, remark = _login_for(base)
    try:
        with progress.step(f"Pulling {base}, as the base of the images") as step:
            for message in client.api.pull(base, stream=True, decode=True, auth_config=login):
                if refusal := error_in(message):
                    raise _NotPulledError(refusal + remark)
                step.detail = message.get("status", "")
    except (DockerException, RequestException) as error:
        raise _NotPulledError(f"{getattr(error, 'explanation', error)}{remark}") from error
    return client.images.get(base)


def _login_for(image: str) -> tuple[dict[str, Any], str]:
    """The login that `docker pull` would send, or a remark on why there is none.

    Only a pull needs a login, so only a pull runs the user's credential helper.
    """
    registry, _ = auth.resolve_repository_name(parse_repository_tag(image)[0])
    config = auth.load_config()
    try:
        with warnings.catch_warnings(action="ignore"):  # the remark repeats the SDK's warning
            return dict(config.resolve_authconfig(registry) or {}), ""
    except (DockerException, KeyError, ValueError):  # the last two if it printed something else
        helper = f"docker-credential-{config.get_credential_store(registry)}"
        return {}, f"; no login was sent, since {helper} is not on PATH or does not work"
