"""A benchmark runner for code-search tools. The names in `__all__` are public, and no module is."""

TYPE_CHECKING = False  # `typing` would slow each call of the built-in engine, which imports this
if TYPE_CHECKING:
    from trufflebench.api import Comparison, InputError, Run, compare, load, run

__all__ = ["Comparison", "InputError", "Run", "compare", "load", "run"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from trufflebench import api

    return getattr(api, name)
