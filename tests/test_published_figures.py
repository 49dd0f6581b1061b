import pytest

from benchmarks.published.check import FIGURES, figures, table

ARM = "semble-bm25"


@pytest.mark.parametrize(
    ("repository", "status", "measured", "verdict", "fails"),
    [
        ("click", "ok", 0.95907, "agrees", False),
        ("click", "ok", 0.95904, "differs", True),
        ("click", "failed", 0.9591, "not measured", True),
        ("click", "ok", None, "not measured", True),
        ("flask", "ok", 0.8410, "differs", False),
        ("lazy.nvim", "ok", 0.5, "none on file", False),
    ],
)
def test_only_a_required_figure_fails_the_check(repository, status, measured, verdict, fails):
    by_corpus = {repository.replace(".", "-"): {"mean_ndcg_at_10": measured}} if measured else {}
    summary = {"arms": {ARM: {"status": status, "retrieval": {"by_corpus": by_corpus}}}}
    [figure] = figures([repository], summary)
    assert (figure.verdict, figure.fails) == (verdict, fails)
    assert verdict in list(table([figure]))[1]


def test_ripgreps_figures_add_up_to_their_published_mean():
    published = FIGURES["arms"]["ripgrep-fixed-strings"]["published"]
    assert (len(published), round(sum(published.values()) / len(published), 4)) == (63, 0.1257)
