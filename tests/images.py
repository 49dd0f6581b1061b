"""The images that many tests need, each built once however many workers ask.

A build takes turns with others only if they share a cache, and most tests have one of their own.
"""

import shutil
from contextlib import contextmanager

import pytest

from trufflebench.builds.images import library_versions, runtime_image, toolchain_image
from trufflebench.support.locations import CACHE_VARIABLE, cache_directory

_SHARED_CACHE = cache_directory("")  # before any test has named its own


@contextmanager
def _in_shared_cache():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(CACHE_VARIABLE, str(_SHARED_CACHE))
        yield


def shared_runtime(engine, provider=None):
    with _in_shared_cache():
        image = runtime_image(engine, provider=provider)
        library_versions(engine, image)
    return image


def shared_toolchain(engine):
    with _in_shared_cache():
        image = toolchain_image(engine)
        library_versions(engine, image)
    return image


def copy_known_versions():
    """Into the test's own cache, which spares it a container for each image that it uses."""
    for known in _SHARED_CACHE.glob("versions/*.json"):
        shutil.copy(known, cache_directory("versions"))
