"""Which of the free unknowns grow with the width.

An axis that one learned layer produces and another contraction sums over is a width. Where a
Reshape has made it a product, such as heads times head size, exactly one factor grows.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from symcount.dims import Dim
from symcount.dims.expr import Symbol, terms_of
from symcount.graph import Node
from symcount.lift.sizes.axis_usage import Evidence
from symcount.lift.sizes.unknowns import Kind, Solver

_MOST_COLOURS = 4  # an input with more channels that the layers keep up is a hidden state


class Widths(NamedTuple):
    growing: dict[str, Node]  # each with the first layer that produces it, in graph order
    heads: set[str]  # the unknowns that count heads, whether they grow or not
    head_sizes: set[str]
    stuck: Sequence[Node] = ()  # layers whose width an equation has bound to a number


def _bare(solver: Solver, sizes: list[Dim]) -> set[str]:
    """The unknowns that make up one of these sizes without being multiplied by another."""
    products = (names for size in set(sizes) for names in _products(solver, size))
    return {names[0] for names in products if len(names) == 1}


def _products(solver: Solver, size: Dim) -> list[list[str]]:
    """For each term of a size, the unknowns that it is a product of."""
    return [
        [a.name for a, n in monomial if n > 0 and isinstance(a, Symbol) and a.name in solver.kinds]
        for monomial in terms_of(solver.resolve(size))
    ]


def _staying(solver: Solver, evidence: Evidence, consumers: Counter[str]) -> set[str]:
    """The unknowns that are no widths, whatever produces them."""
    picked = _bare(solver, evidence.indexed) - _bare(solver, evidence.sliced)
    staying = {name for name in picked if solver.kinds[name] == Kind.FACTOR}  # q, k and v: 3
    for name, kind in solver.kinds.items():
        is_hidden_state = consumers[name] > 2 and solver.numbers[name] > _MOST_COLOURS
        if kind in (Kind.INPUT, Kind.KERNEL) or (kind == Kind.CHANNELS and not is_hidden_state):
            staying.add(name)
    return staying


class _Chooser:
    """Picks the factor that grows in each product, keeping to its earlier picks."""

    def __init__(self, solver: Solver, innermost: set[str], staying: set[str]) -> None:
        self.solver = solver
        self.innermost = innermost
        self.staying = staying
        self.growing: set[str] = set()
        self.heads: set[str] = set()
        self.head_sizes: set[str] = set()

    def note_heads(self, names: list[str]) -> None:
        counted = {name for name in names if self.solver.kinds[name] == Kind.HEADS}
        sizes = (set(names) if counted else self.innermost.intersection(names)) - counted
        if sizes and (others := set(names) - sizes - self.staying):
            self.heads |= others
            self.head_sizes |= sizes

    def choose(self, names: list[str], fixed_heads: bool) -> None:
        def preference(name: str) -> tuple[bool, int]:
            return (name in self.head_sizes) == fixed_heads, self.solver.numbers[name]

        if self.growing.isdisjoint(names) and (
            open_ := [n for n in names if n not in self.staying]
        ):
            self.growing.add(max(open_, key=preference))
        self.keep_the_rest(names)

    def keep_the_rest(self, names: list[str]) -> None:
        if not self.growing.isdisjoint(names):
            self.staying.update(set(names) - self.growing)


def find_widths(
    solver: Solver,
    evidence: Evidence,
    fixed_heads: bool,
    is_kept: Callable[[Node], bool],
    is_grown: Callable[[Node], bool],
) -> Widths:
    consumers = Counter(name for size in evidence.summed for name in solver.free(size))
    staying = _staying(solver, evidence, consumers)
    widths: list[tuple[list[str], Node]] = []
    for size, node in evidence.produced:
        if is_kept(node):
            staying.update(solver.free(size))
        elif is_grown(node) or any(consumers[name] for name in solver.free(size)):
            widths += ((names, node) for names in _products(solver, size))

    chooser = _Chooser(solver, _bare(solver, evidence.head_sizes), staying)
    products = [names for names, _ in widths if len(names) > 1]
    for names in products:
        chooser.note_heads(names)
    for names in sorted(products, key=chooser.head_sizes.isdisjoint):
        chooser.choose(names, fixed_heads)
    for size in evidence.summed:  # a lone value head is seen beside the heads only here
        for names in _products(solver, size):
            chooser.keep_the_rest(names)
    for names, _ in widths:
        chooser.choose(names, fixed_heads)

    first: dict[str, Node] = {}
    for names, node in widths:
        for name in sorted(chooser.growing.intersection(names)):
            first.setdefault(name, node)
    summed = set(evidence.summed)
    stuck = [n for size, n in evidence.produced if size in summed and not solver.free(size)]
    return Widths(first, chooser.heads, chooser.head_sizes, stuck)
