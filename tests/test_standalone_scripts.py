import ast
import sys
from importlib.resources import files

import pytest


@pytest.mark.parametrize("script", ["probe.py", "inspector.py"])
def test_what_runs_inside_a_sandbox_imports_only_the_standard_library(script):
    nodes = list(ast.walk(ast.parse((files("trufflebench.sandbox") / script).read_text())))
    modules = {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    modules |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert modules
    assert {it.partition(".")[0] for it in modules} <= sys.stdlib_module_names
