"""Rules say what their operators are, and nothing above them goes by an operator's name."""

import ast
import inspect
from pathlib import Path

import pytest

import symcount
from symcount.graph import Node
from symcount.ops import find_rule, registered

PACKAGE = Path(symcount.__file__).parent
MAY_READ_NAMES = (
    "ops/",
    "readers/",
    "structure/",
    # control flow
    "infer/control_flow.py",
    "infer/interpreter.py",
    "infer/loop_body.py",
    "infer/loop_carried.py",
    # lifting's rewrites of shapes, and the ONNX writer
    "lift/sizes/constant_rewrites.py",
    "lift/sizes/interpreter.py",
    "runtime/build/probes.py",
    "runtime/build/unroll.py",
    "runtime/build/writer.py",
)


def is_name(node):
    return getattr(node, "attr", getattr(node, "id", None)) == "op"


def is_fixed(node):
    """Whether it is written into the code: a text, or a table named in capitals."""
    parts = list(ast.walk(node))
    has_text = any(isinstance(part, ast.Constant) and isinstance(part.value, str) for part in parts)
    return has_text or any(isinstance(part, ast.Name) and part.id.isupper() for part in parts)


def reads_a_name(node):
    """Showing a name, or comparing it with another node's, is not going by it."""
    match node:
        case ast.Compare(left=left, comparators=others):
            sides = [part for side in (left, *others) for part in getattr(side, "elts", [side])]
            return any(map(is_name, sides)) and any(map(is_fixed, sides))
        case ast.Call(func=ast.Attribute(value=owner, attr="startswith" | "endswith")):
            return is_name(owner)
        case ast.Call(func=ast.Attribute(value=table, attr="get"), args=[key, *_]):
            return is_fixed(table) and any(map(is_name, ast.walk(key)))
        case ast.Subscript(value=table, slice=key):
            return is_fixed(table) and is_name(key)
        case ast.Match(subject=subject):
            return is_name(subject)
    return False


def lines_reading_names(source):
    return sorted({node.lineno for node in ast.walk(ast.parse(source)) if reads_a_name(node)})


@pytest.mark.parametrize(
    "line", ["'Conv' in node.op", "op == 'Add'", "n.op.endswith(x)", "_KEEP.get(op)", "op in _KEEP"]
)
def test_the_check_sees_a_name_being_read(line):
    assert lines_reading_names(line) == [1]


def test_only_the_lowest_layers_go_by_an_operators_name():
    files = {path.relative_to(PACKAGE).as_posix(): path for path in PACKAGE.rglob("*.py")}
    found = [
        f"{name}:{line}"
        for name, path in sorted(files.items())
        if not name.startswith(MAY_READ_NAMES)
        for line in lines_reading_names(path.read_text(encoding="utf-8"))
    ]
    assert not found, f"ask for step.trait in {', '.join(found)}"


def gives_a_trait(function):
    """Whether it sets one, or calls a rule that does."""
    called = (function.__globals__.get(name) for name in function.__code__.co_names)
    rules = (f for f in called if inspect.isfunction(f) and f is not function)
    return "trait" in inspect.getsource(function) or any(map(gives_a_trait, rules))


def test_every_rule_gives_a_trait():
    rules = {key: find_rule(Node(key[1], (), (), domain=key[0], opset=99)) for key in registered()}
    own = {key: r for key, r in rules.items() if r.function.__module__.startswith("symcount.")}
    without = {key for key, r in own.items() if not (r.trait or gives_a_trait(r.function))}
    assert without <= {("symcount", "Custom")}  # a spec's layer, of which only costs are given
