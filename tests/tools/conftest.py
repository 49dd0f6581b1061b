import pytest

from tests.tools.made_up import SERVER, TOOL


@pytest.fixture
def bench(project):
    """A project with a made-up command and a made-up MCP server beside its config."""
    for name, source in (("tool", TOOL), ("server", SERVER)):
        (project.root / name).write_text(source)
        (project.root / name).chmod(0o755)
    return project
