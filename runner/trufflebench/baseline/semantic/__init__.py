"""The `--sem` and `--rerank` lanes.

Only `encoder` imports the inference libraries, and only a starting worker imports it, so
everything else works where the libraries are absent.
"""
