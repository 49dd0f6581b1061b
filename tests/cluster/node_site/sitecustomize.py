"""Makes a test cluster's node differ from the others, though all share one host and engine."""

import os
import sys
from pathlib import Path


def _become(home):
    import docker
    import pytest

    from tests.cluster.doubles import install_cards

    patch, api = pytest.MonkeyPatch(), docker.APIClient
    install_cards(patch, Path(os.environ["TEST_LIBCUDA"]))
    info, inspect, load = api.info, api.inspect_image, api.load_image
    loaded = home / "loaded-images"

    def inspect_own(client, image):
        if image not in loaded.read_text():
            raise docker.errors.ImageNotFound(image)
        return inspect(client, image)

    def load_noting(client, data):
        said = list(load(client, data))
        with loaded.open("a") as file:
            file.writelines(it["stream"] for it in said)
        return said

    patch.setattr(api, "info", lambda client: info(client) | {"Name": home.name})
    patch.setattr(api, "inspect_image", inspect_own)
    patch.setattr(api, "load_image", load_noting)


if any(it.endswith("default_worker.py") for it in sys.orig_argv):
    _become(Path.home())
