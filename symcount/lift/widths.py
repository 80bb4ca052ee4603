"""Which of the free unknowns grow with the width.

An axis that one learned layer produces and another contraction sums over is a width. Where a
Reshape has made it a product, such as heads times head size, exactly one factor grows.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from symcount.dims import Dim
from symcount.dims.expr import Symbol, terms_of
from symcount.graph import Node
from symcount.lift.evidence import Evidence
from symcount.lift.options import LiftOptions
from symcount.lift.unknowns import Kind, Solver

_MOST_COLOURS = 4  # an input with more channels that the layers keep up is a hidden state


class Widths(NamedTuple):
    growing: dict[str, Node]  # each with the first layer that produces it, in graph order
    heads: set[str]  # the unknowns that count heads, whether they grow or not
    head_sizes: set[str]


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


def find_widths(
    solver: Solver,
    evidence: Evidence,
    options: LiftOptions,
    is_kept: Callable[[Node], bool],
    is_grown: Callable[[Node], bool],
) -> Widths:
    consumers = Counter(name for size in evidence.summed for name in solver.free(size))
    innermost = _bare(solver, evidence.head_sizes)
    staying = _bare(solver, evidence.indexed) - _bare(solver, evidence.sliced)
    staying = {name for name in staying if solver.kinds.get(name) == Kind.FACTOR}
    for name, kind in solver.kinds.items():
        is_hidden_state = consumers[name] > 2 and solver.numbers[name] > _MOST_COLOURS
        if kind in (Kind.INPUT, Kind.KERNEL) or (kind == Kind.CHANNELS and not is_hidden_state):
            staying.add(name)
    products: list[tuple[list[str], Node]] = []
    for size, node in evidence.produced:
        if is_kept(node):
            staying.update(solver.free(size))
        elif is_grown(node) or any(consumers[name] for name in solver.free(size)):
            products += ((names, node) for names in _products(solver, size))

    growing: set[str] = set()
    heads: set[str] = set()
    head_sizes: set[str] = set()

    def preference(name: str) -> tuple[bool, int]:
        is_head_size = name in head_sizes
        return is_head_size == options.fixed_heads, solver.numbers[name]

    summed = [names for size in evidence.summed for names in _products(solver, size)]
    for names, _ in sorted(products, key=lambda product: -len(product[0])):
        if len(names) == 1:  # beside a factor that grows, as a lone value head beside the heads
            while summed:
                if not growing.isdisjoint(beside := summed.pop()):
                    staying.update(set(beside) - growing)
        counted = {name for name in names if solver.kinds[name] == Kind.HEADS}
        sizes = (set(names) if counted else innermost.intersection(names)) - counted
        if sizes and (others := set(names) - sizes - (staying - counted)):
            heads |= others
            head_sizes |= sizes
        if growing.isdisjoint(names) and (open_ := [n for n in names if n not in staying]):
            growing.add(max(open_, key=preference))
        staying.update(set(names) - growing)
    first: dict[str, Node] = {}
    for names, node in products:
        for name in sorted(growing.intersection(names)):
            first.setdefault(name, node)
    return Widths(first, heads, head_sizes)
