import os

import pytest

from trufflebench.sources.vocabulary import vocabulary_directory
from trufflebench.tokens import Tokenizer

# Tests reach the package cache and no other host, so no image registry.
os.environ["TRUFFLEBENCH_PULL"] = "never"


@pytest.fixture(scope="session")
def vocabulary():
    """The real vocabulary's directory. Tests reach the package index and no other host."""
    return vocabulary_directory(try_tiktoken_download=False)


@pytest.fixture(scope="session")
def tokenizer(vocabulary):
    return Tokenizer(vocabulary)


@pytest.fixture(scope="session")
def engine():
    """A Docker client. Without an engine the test skips, except in CI."""
    from trufflebench.builds.engine import connect
    from trufflebench.errors import InputError

    try:
        return connect()
    except InputError as error:
        if os.environ.get("CI") == "true":
            pytest.fail(f"CI must run the container tests: {error}")
        pytest.skip(f"no Docker engine: {error}")
