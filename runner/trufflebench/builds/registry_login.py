"""The user's login for one registry. Only a pull needs it, so only a pull runs a helper."""

import warnings
from typing import Any

from docker import auth
from docker.errors import DockerException
from docker.utils import parse_repository_tag


class UnusableHelperError(Exception):
    """The credential helper that Docker's config names is absent or failed."""


def login_for(image: str) -> dict[str, Any]:
    """What `docker pull` would send for this image; empty if the user has not logged in."""
    registry, _ = auth.resolve_repository_name(parse_repository_tag(image)[0])
    config = auth.load_config()
    try:
        with warnings.catch_warnings(action="ignore"):  # the error repeats the SDK's warning
            return dict(config.resolve_authconfig(registry) or {})
    except (DockerException, KeyError, ValueError) as error:  # or it printed something else
        helper = f"docker-credential-{config.get_credential_store(registry)}"
        raise UnusableHelperError(f"{helper} is not on PATH or does not work") from error
