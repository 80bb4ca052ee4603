"""Nodes that compute, from the shapes of the inputs, the constants that depend on them."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from typing import Any

from symcount.dims import (
    Dim,
    Expr,
    from_number,
    proves_at_least,
    ratio,
    symbol_name,
    symbols_of,
)
from symcount.dims.expr import Atom, Call, Symbol, atoms_of, content, terms_of
from symcount.dims.names import unused_name
from symcount.graph import Graph, Node, Scalar, Stored, Tensor, map_sizes, subgraphs, with_subgraphs
from symcount.graph.dtypes import NAMES
from symcount.graph.roles import Role


def input_axes(graph: Graph) -> dict[str, tuple[str, int]]:
    """For each symbol that is an axis of an input, that input and the axis."""
    found: dict[str, tuple[str, int]] = {}
    for name, tensor in graph.inputs.items():
        for axis, size in enumerate(tensor.shape if tensor else ()):
            if own := symbol_name(size):
                found.setdefault(own, (name, axis))
    return found


def _is_computable(size: Dim, axes: Mapping[str, object]) -> bool:
    """Whether integer operators can get this from the axes."""
    if any(exponent < 0 for monomial in terms_of(size) for _, exponent in monomial):
        return False
    return all(_is_computable_atom(atom, axes) for atom in atoms_of(size))


def _is_computable_atom(atom: Atom, axes: Mapping[str, object]) -> bool:
    if not isinstance(atom, Call):
        return atom.symbols <= axes.keys()
    rounds, chooses = atom.function in ("floor", "ceiling"), atom.function in ("Max", "Min")
    is_whole = rounds or (chooses and atom.whole)
    return is_whole and all(_is_computable(arg, axes) for arg in atom.args)


def rigid_symbols(graph: Graph) -> dict[str, str]:
    """The symbols that a file cannot leave open, each with what depends on it."""
    axes = input_axes(graph)
    found: dict[str, str] = {}

    def note(size: Dim, where: str) -> Dim:
        for name in sorted(symbols_of(size)):
            found.setdefault(name, where)
        return size

    def visit(inner: Graph) -> None:
        for name, stored in inner.stored.items():
            for size in stored.tensor.shape:
                note(size, f"the shape of {name}")
            for element in stored.tensor.value or ():
                if isinstance(element, Expr) and not _is_computable(element, axes):
                    note(element, f"the constant {name}")
        for node in inner.nodes:
            for key, value in node.attrs.items():
                if key == "repeat":
                    note(value.times, f"the depth of {node.name}")
                elif not isinstance(value, Graph):
                    alone = Graph((node._replace(attrs={key: value}),), {}, ())
                    map_sizes(alone, partial(note, where=f"the {key} of {node.name}"))
            for nested in subgraphs(node):
                visit(nested)

    visit(graph)
    return found


class _Arithmetic:
    """Each size becomes a vector of one integer, made once."""

    def __init__(self, graph: Graph, opset: int) -> None:
        self.nodes: list[Node] = []
        self.stored: dict[str, Stored] = {}
        self._axes = input_axes(graph)
        names = (*graph.stored, *(name for node in graph.nodes for name in node.outputs))
        self._prefix = unused_name("sizes", {name.partition("/")[0] for name in names}) + "/"
        self._opset = opset
        self._made: dict[object, str] = {}

    def constant(self, name: str, tensor: Tensor) -> None:
        assert tensor.value is not None
        parts = [self._element(element, tensor.dtype) for element in tensor.value]
        flat = self._node("Concat", *parts, axis=0)
        shape = self._literal(Tensor((tensor.rank,), "int64", tensor.shape))
        op, inputs = ("Identity", (flat,)) if tensor.rank == 1 else ("Reshape", (flat, shape))
        self.nodes.append(Node(op, inputs, (name,), name=self._prefix + name, opset=self._opset))

    def _element(self, element: Scalar, dtype: str) -> str:
        if not isinstance(element, Expr):
            return self._literal(Tensor((1,), dtype, (element,)))
        if dtype == "int64":
            return self._whole(element)
        numerator, denominator = self._fraction(element)
        cast = self._node("Cast", self._whole(numerator), to=NAMES.index(dtype))
        if denominator == 1:
            return cast
        return self._node("Div", cast, self._element(denominator, dtype))

    @staticmethod
    def _fraction(size: Dim) -> tuple[Dim, int]:
        denominator = content(size).denominator
        return size * denominator, denominator

    def _whole(self, size: Dim) -> str:
        if isinstance(size, int):
            return self._element(size, "int64")
        if content(size).denominator != 1:
            return self._floor(size)
        terms = []
        for monomial, factor in terms_of(size).items():
            factors = [self._atom(atom) for atom, n in monomial for _ in range(n)]
            if factor != 1 or not factors:
                factors.append(self._whole(from_number(factor)))
            terms.append(self._folded("Mul", factors))
        return self._folded("Add", terms)

    def _atom(self, atom: Atom) -> str:
        if isinstance(atom, Symbol):
            name, axis = self._axes[atom.name]
            return self._node("Gather", self._node("Shape", name), self._whole(axis))
        assert isinstance(atom, Call)
        if atom.function == "floor":
            return self._floor(atom.args[0])
        if atom.function == "ceiling":
            numerator, denominator = self._fraction(atom.args[0])
            return self._floor(ratio(numerator + denominator - 1, denominator))
        return self._node(atom.function, *map(self._whole, atom.args))

    def _floor(self, size: Dim) -> str:
        numerator, denominator = self._fraction(size)
        above, below = self._whole(numerator), self._whole(denominator)
        if not proves_at_least(numerator, 0):  # Div rounds toward zero
            above = self._node("Sub", above, self._node("Mod", above, below))
        return self._node("Div", above, below)

    def _folded(self, op: str, names: Sequence[str]) -> str:
        return reduce(lambda left, right: self._node(op, left, right), names)

    def _literal(self, tensor: Tensor) -> str:
        name = self._made.setdefault(tensor, f"{self._prefix}{len(self._made)}")
        self.stored[name] = Stored(tensor, Role.CONSTANT)
        return name

    def _node(self, op: str, *inputs: str, **attrs: Any) -> str:
        key = (op, inputs, *attrs.items())
        if key not in self._made:
            name = self._made[key] = f"{self._prefix}{op}{len(self._made)}"
            self.nodes.append(Node(op, inputs, (name,), attrs, name, opset=self._opset))
        return self._made[key]


def with_size_nodes(graph: Graph, opset: int) -> Graph:
    """An unrolled graph in which no constant is symbolic."""
    arithmetic = _Arithmetic(graph, opset)

    def rewrite(inner: Graph) -> Graph:
        stored = {}
        for name, entry in inner.stored.items():
            if any(isinstance(element, Expr) for element in entry.tensor.value or ()):
                arithmetic.constant(name, entry.tensor)
            else:
                stored[name] = entry
        nodes = (with_subgraphs(node, rewrite) for node in inner.nodes)
        return inner._replace(nodes=tuple(nodes), stored=stored)

    plain = rewrite(graph)
    return plain._replace(
        nodes=(*arithmetic.nodes, *plain.nodes), stored={**plain.stored, **arithmetic.stored}
    )
