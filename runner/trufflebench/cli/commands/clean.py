import json
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from trufflebench.cli import options
from trufflebench.support.errors import InputError
from trufflebench.support.progress import printable
from trufflebench.support.sizes import in_largest_unit

if TYPE_CHECKING:
    from trufflebench.tools.clean.items import Removable


def clean(
    kinds: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="KIND",
            help="Also what is kept for later runs: indexes, snapshots, exports, downloads, "
            "models, binaries, images, or all.",
        ),
    ] = None,
    remove: Annotated[
        bool, typer.Option("--remove", help="Remove it. Otherwise it is only listed.")
    ] = False,
    no_docker: Annotated[
        bool, typer.Option("--no-docker", help="Leave the Docker engine out.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """List what killed runs left behind, and remove it if asked.

    Never removes results, or what a live command uses. Exits with 1 if a removal failed.
    """
    from trufflebench.support.documents import suggest
    from trufflebench.tools.clean.cleaner import clean_up, find_engine
    from trufflebench.tools.clean.items import Kind

    asked, known = {"leftovers", *(kinds or ())}, [*get_args(Kind), "all"]
    if unknown := sorted(asked - set(known)):
        raise InputError(*(f"{it!r} is no kind to clean. {suggest(it, known)}" for it in unknown))
    if no_docker and "images" in asked:
        raise InputError("images lie in the Docker engine. Leave out --no-docker.")
    client = None if no_docker else find_engine(needed="images" in asked)
    chosen = [kind for kind in get_args(Kind) if asked & {kind, "all"}]
    items = clean_up(chosen, client, remove=remove)
    due = [item for item in items if not item.kept_because and not item.error]
    size = sum(item.size_bytes or 0 for item in due)
    if as_json:
        rows = [{key: it for key, it in vars(item).items() if key != "remove"} for item in items]
        totals = {"removed_bytes": size if remove else 0, "removable_bytes": 0 if remove else size}
        typer.echo(json.dumps({"docker": client is not None, **totals, "items": rows}, indent=2))
    else:
        for item in items:
            typer.echo(printable(_line(item)))
        typer.echo(_total(len(due), size, remove))
        if not kinds:
            typer.echo("`trufflebench clean all` also lists what is kept for later runs.")
    raise typer.Exit(1 if any(item.error for item in items) else 0)


def _line(item: "Removable") -> str:
    state = "failed" if item.error else "kept" if item.kept_because else "removable"
    why = item.error or item.kept_because
    name = item.name if item.type in ("directory", "file") else f"{item.type} {item.name}"
    line = f"{'removed' if item.removed else state:<9}  {item.kind:<9} {_size(item.size_bytes):>10}"
    return f"{line}  {name}" + (f" ({why})" if why else "")


def _total(count: int, size_bytes: int, removed: bool) -> str:
    if not count:
        return "Nothing was removed." if removed else "There is nothing to remove."
    amount = f"{count} {'item' if count == 1 else 'items'}, {_size(size_bytes)}"
    return f"Removed {amount}." if removed else f"Pass --remove to remove {amount}."


def _size(size_bytes: int | None) -> str:
    return "-" if size_bytes is None else in_largest_unit(size_bytes)
