"""What `trufflebench validate` finds in a project, without the cost of a subprocess."""

from trufflebench.execution.preflight import validate
from trufflebench.execution.selection import Request
from trufflebench.support.errors import InputError

ARM = '[builds.b]\nbinary = "/bin/sh"\n[arms.a]\nbuild = "b"\n'


def problems_of(project, **options):
    """With the project's own directory left out of each path."""
    try:
        validate(Request(project.config, **options))
    except InputError as error:
        return [problem.replace(f"{project.root}/", "") for problem in error.problems]
    return []
