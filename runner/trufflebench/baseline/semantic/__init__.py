"""The `--sem` and `--rerank` lanes.

Only `encoder` and `runtime` import the inference libraries, and only a starting worker imports
those two, so everything else works where the libraries are absent.
"""
