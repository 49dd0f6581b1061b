"""Published figures beside measured ones."""

import tomllib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from trufflebench.tasks.importers.imported import as_name

FIGURES = tomllib.loads(Path(__file__).with_name("figures.toml").read_text())


class Figure(NamedTuple):
    repository: str
    arm: str
    published: float | None
    measured: float | None
    must_agree: bool

    @property
    def verdict(self) -> str:
        if self.measured is None or self.published is None:
            return "not measured" if self.measured is None else "none on file"
        return "agrees" if f"{self.measured:.4f}" == f"{self.published:.4f}" else "differs"

    @property
    def fails(self) -> bool:
        return self.must_agree and self.verdict != "agrees"


def figures(repositories: Collection[str], summary: Mapping[str, Any]) -> Iterator[Figure]:
    for repository in sorted(repositories):
        for name, arm in summary["arms"].items():
            expected = FIGURES["arms"][name]
            by_corpus = arm["retrieval"]["by_corpus"] if arm["status"] == "ok" else {}
            measured = by_corpus.get(as_name(repository), {}).get("mean_ndcg_at_10")
            published = expected["published"].get(repository)
            yield Figure(
                repository, name, published, measured, repository in expected["must_agree"]
            )


def table(rows: Collection[Figure]) -> Iterator[str]:
    line = "{:20} {:22} {:>9} {:>9}  {}".format
    yield line("Repository", "Method", "Published", "Measured", "nDCG@10")
    for it in rows:
        numbers = ("-" if n is None else f"{n:.4f}" for n in (it.published, it.measured))
        yield line(it.repository, it.arm, *numbers, it.verdict + ", and must agree" * it.fails)
    required = [it for it in rows if it.must_agree]
    yield f"Required figures that agree: {sum(not it.fails for it in required)} of {len(required)}."
