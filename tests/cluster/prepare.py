"""Fetches what the cluster's tests need, since they run without a network."""

import tests.conftest  # noqa: F401 - for its settings
from tests.images import shared_runtime
from trufflebench.builds.engine import connect
from trufflebench.sources.vocabulary import vocabulary_directory

if __name__ == "__main__":
    vocabulary_directory(try_tiktoken_download=False)
    shared_runtime(connect())
