"""The pinned models that the selected arms need."""

from pathlib import Path

from trufflebench.execution.selection import Selection
from trufflebench.sources.models import obtain_model, verify_folder
from trufflebench.support.fields import expand_variables, resolve_path


def models_needed(selection: Selection) -> list[str]:
    return sorted({name for it in selection.requirements.values() for name in it.pinned_models})


def model_folder(selection: Selection, name: str) -> Path | None:
    written = getattr(selection.config.models, name)
    return resolve_path(written, selection.path) if expand_variables(written) else None


def check_model_folders(selection: Selection) -> None:
    """Those that the config names, which needs no download."""
    for name in models_needed(selection):
        with selection.problems.blaming(selection.path, f"models.{name}"):
            if folder := model_folder(selection, name):
                verify_folder(selection.adapter.models[name], folder)


def copy_named_models(selection: Selection) -> dict[str, Path]:
    """The cache's copy of each model whose folder the config names. It needs no download."""
    copies = {}
    for name in models_needed(selection):
        with selection.problems.blaming(selection.path, f"models.{name}"):
            if folder := model_folder(selection, name):
                copies[name] = obtain_model(selection.adapter.models[name], folder)
    return copies


def obtain_models(selection: Selection, copies: dict[str, Path]) -> None:
    """Downloads the other models, and gives each arm its own."""
    folders = dict(copies)
    for name in models_needed(selection):
        with selection.problems.blaming(selection.path, f"models.{name}"):
            folders[name] = copies.get(name) or obtain_model(selection.adapter.models[name])
    selection.problems.raise_if_any()
    for requirements in selection.requirements.values():
        with selection.problems.blaming(selection.path, ""):
            requirements.use_models(folders)
    selection.problems.raise_if_any()
