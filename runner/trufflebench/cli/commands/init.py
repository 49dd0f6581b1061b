import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from trufflebench.cli import options
from trufflebench.support.progress import printable

if TYPE_CHECKING:
    from trufflebench.tools.starter import Start


def init(
    repository: Annotated[
        str, typer.Argument(metavar="REPOSITORY", help="A clone, with its history.")
    ] = ".",
    force: options.Force = False,
) -> None:
    """Mine a repository's history for tasks, and write a bench.toml that runs them.

    The files go to the working directory.
    """
    from trufflebench.tools.starter import write_start

    for line in _report(write_start(repository, force=force)):
        typer.echo(printable(line))


def _report(start: "Start") -> Iterator[str]:
    from trufflebench.report.comparison_wording import counted
    from trufflebench.tools.starter import CONFIG, ENOUGH_TASKS, MANIFEST, OWN_TASKS

    yield f"Wrote {CONFIG}, with the arms {' and '.join(start.arms)}."
    if start.base:
        rest = f" {start.held_out:,} more are held out beside it." if start.held_out else ""
        tasks = counted(start.tasks, "task")
        yield f"Wrote {MANIFEST}, with {tasks} from the commits since {start.base[:12]}.{rest}"
    else:
        yield f"No commit gave a task, so {MANIFEST} holds one example, from {OWN_TASKS}."
    if start.tasks < ENOUGH_TASKS:
        yield f"It takes about {ENOUGH_TASKS} tasks to tell close arms apart. To get more:"
        if start.is_shallow:
            unshallow = shlex.join(["git", "-C", str(start.repository), "fetch", "--unshallow"])
            yield f"  fetch the whole history with `{unshallow}`, and run init again;"
        if start.base:
            yield "  mine another repository with `trufflebench tasks mine`;"
        else:
            freeze = f"trufflebench tasks freeze {OWN_TASKS} --out {MANIFEST} --force"
            yield f"  write them in {OWN_TASKS}, and run `{freeze}`;"
        yield "  or import a public set with `trufflebench tasks import`."
        yield f"The `manifest` of {CONFIG} may be a list of such files."
    if len(start.arms) == 1:
        yield "Install ripgrep or Docker, and run init again, for a second arm."
    if not start.has_docker:
        yield "No Docker engine answers, so the arms will run on this host, without isolation."
    yield f"Next: trufflebench run {CONFIG}{'' if start.has_docker else ' --sandbox local'}"
