"""No modules import each other in a circle, not even inside a function or for type checking."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import symcount

ROOT = Path(symcount.__file__).parent.parent
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "symcount").rglob("*.py")
}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in FILES else node.module


def test_imports_have_no_circle():
    imports = {name: FILES.keys() & set(imported(path)) for name, path in FILES.items()}
    assert "symcount.dims.expr" in imports["symcount.dims"]
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))
