"""The built-in search engine: a subject like any other, reached only by running it."""
