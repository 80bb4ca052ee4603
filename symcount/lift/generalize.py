"""One attempt at turning the numbers of a rolled graph into symbols."""

from collections.abc import Mapping
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from symcount.dims import Condition, Dim, Expr, Facts, is_whole, substitute, symbol, symbols_of
from symcount.dims.conditions import wholeness
from symcount.dims.expr import content
from symcount.graph import (
    Graph,
    Network,
    Node,
    Stored,
    SymbolInfo,
    Tensor,
    map_sizes,
    map_stored,
)
from symcount.infer.trace import Step
from symcount.ledger.selectors import node_matcher
from symcount.lift import assumptions
from symcount.lift.depth.rerolling import Rolled
from symcount.lift.options import LiftOptions
from symcount.lift.sizes.interpreter import LiftingInterpreter
from symcount.lift.sizes.unknowns import Kind, Solver
from symcount.lift.sizes.widths import Widths, find_widths
from symcount.lift.symbols import Naming

_NO_WIDTH = "Not lifted: the widths, which the graph ties to numbers that cannot grow."


class Reach(NamedTuple):
    """What an attempt takes on."""

    widths: bool
    other_axes: bool  # those of the inputs that are static
    batch: bool


def _with_unknown_axes(solver: Solver, network: Network, reach: Reach) -> dict[str, Tensor | None]:
    def size(tensor: Tensor, axis: int) -> Dim:
        number = tensor.shape[axis]
        is_batch = axis == 0 and tensor.rank > 1 and reach.batch
        if not isinstance(number, int) or (number == 1 and not is_batch):
            return number
        return solver.fresh(number, Kind.INPUT if is_batch or reach.other_axes else Kind.CHANNELS)

    return {
        name: tensor._replace(shape=tuple(size(tensor, axis) for axis in range(tensor.rank)))
        if tensor is not None
        else tensor
        for name, tensor in network.graph.inputs.items()
    }


def _without_stale_elements(stored: Stored) -> Stored:
    """A constant whose shape has become symbolic no longer has the elements that were exported."""
    is_stale = bool(symbols_of(*stored.tensor.shape))
    return stored._replace(tensor=stored.tensor._replace(value=None)) if is_stale else stored


def _whole_if(size: Dim, symbols: Mapping[str, SymbolInfo]) -> Condition:
    """A condition under which a size is whole: on d alone, if that fits the export."""
    plainest = Condition(content(size).denominator, "divides", symbol("d"))
    if "d" in symbols_of(size) and plainest.holds({"d": symbols["d"].value or 0}):
        rest = substitute(size, {"d": plainest.left})
        if is_whole(rest):
            return plainest
    return wholeness(size)


def _in_final_symbols(graph: Graph, naming: Naming) -> tuple[Graph, list[Condition]]:
    """The graph, and the conditions under which all its sizes are whole numbers."""
    conditions: list[Condition] = []

    @cache
    def replace(size: Expr) -> Dim:
        result = naming.final(size)
        if not is_whole(result) and any(name in naming.solver.kinds for name in size.symbols):
            conditions.append(_whole_if(result, naming.symbols))
        return result

    lifted = map_stored(map_sizes(graph, replace), _without_stale_elements)
    return lifted, [c for c in conditions if c.symbols <= naming.symbols.keys()]


def _stage_title(nodes: list[Node]) -> str:
    """The module that holds a stage, if there is one."""
    levels = zip(*(node.scope for node in nodes if node.scope), strict=False)
    return ".".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))


def _depth_symbols(rolled: Rolled) -> Mapping[str, SymbolInfo]:
    titles = {depth.symbol: _stage_title(depth.nodes) for depth in rolled.depths}
    return {
        depth.symbol: SymbolInfo(
            "depth",
            depth.blocks,
            f"blocks in {titles[depth.symbol] or f'stage {position}'}",
        )
        for position, depth in enumerate(rolled.depths, 1)
    }


def generalize(
    network: Network,
    exported: Facts,
    computed: Mapping[str, Step],
    rolled: Rolled,
    options: LiftOptions,
    reach: Reach,
) -> Network:
    if any(info.role == "batch" for info in network.symbols.values()):
        reach = reach._replace(batch=False)  # it is dynamic already
    depths = _depth_symbols(rolled)
    known = {depth.symbol: depth.blocks for depth in rolled.depths}
    solver = Solver(known | {f"i_{name}": 0 for name in known})
    for condition in exported.conditions:
        solver.assume(condition)
    interpreter = LiftingInterpreter(solver, exported, computed, options)
    inputs = _with_unknown_axes(solver, network, reach)
    inputs |= {name: inputs[kept] for name, kept in rolled.twins.items()}
    source = rolled.graph._replace(inputs=inputs)
    interpreter.trace(source)
    solver.apply_defaults(set(solver.free(*interpreter.evidence.summed)))

    evidence, layers = interpreter.evidence, [entry.node for entry in interpreter.evidence.produced]
    is_kept = node_matcher(options.keep_width, layers, "layer whose width to keep")
    is_grown = node_matcher(options.grow_width, layers, "layer whose width to grow")
    widths = find_widths(solver, evidence, options.fixed_heads, is_kept, is_grown)
    if not reach.widths:
        widths = Widths({}, set(), set())
    naming = Naming(solver, evidence, {**network.symbols, **depths})
    naming.name_input_axes(inputs, reach.batch)
    if widths.growing and options.separate_widths:
        naming.name_each_width(widths, rolled.depths)
    elif widths.growing:
        naming.name_one_width(widths)
    naming.name_fixed_sizes(widths, options.free_sizes)

    graph, conditions = _in_final_symbols(interpreter.lifted[id(source)], naming)
    least = ((depth.symbol, depth.before + depth.after) for depth in rolled.depths)
    conditions += (Condition(symbol(name), "≥", blocks) for name, blocks in least if blocks > 1)
    assumed = (
        *(assumptions.about_widths(naming, widths, options) if reach.widths else [_NO_WIDTH]),
        *map(assumptions.about_depth, rolled.depths),
        *rolled.refused,
        *assumptions.about_inputs(naming, graph),
    )
    order = ("width", "depth", "batch", "resolution", "sequence", "data", "fixed")
    symbols = dict(sorted(naming.symbols.items(), key=lambda entry: order.index(entry[1].role)))
    return Network(network.name, graph, symbols, tuple(conditions), network.producer, assumed)
