"""Rolling each stage into a `Repeat`, so that its blocks are lifted and counted once."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise, product
from typing import NamedTuple

from symcount.dims import Dim, symbol
from symcount.graph import Graph, Node, Repeat, Shape
from symcount.graph.order import running_order
from symcount.lift.depth.blocks import Block, cut_into_blocks
from symcount.lift.depth.main_path import Trunk
from symcount.lift.depth.periods import shortest_period
from symcount.lift.depth.stages import Stage, find_stages
from symcount.lift.fold import Folded


class Depth(NamedTuple):
    """A stage as it was rolled."""

    symbol: str
    blocks: int  # in the export
    before: int  # blocks kept apart in front of the Repeat, as they differ
    after: int
    cycle: int
    grows: bool
    shares_weights: bool
    nodes: list[Node]  # of its trunk, from the first block to the last


class Rolled(NamedTuple):
    graph: Graph
    depths: list[Depth]
    twins: dict[str, str]  # inputs of blocks that were rolled away, and the one that stands in
    refused: list[str]  # why like blocks were not rolled


class _Plan(NamedTuple):
    before: int
    rolled: list[Block]
    after: int
    cycle: int
    results: list[list[str]]  # what each rolled block hands on
    growth: tuple[Shape, ...]


def _results(trunk: Trunk, chain: list[Block]) -> list[list[str] | None]:
    """What each block hands on, in the order that the next takes it; `None` if it leaks more."""
    outputs = set(trunk.folded.graph.outputs)

    def leaving(block: Block, past: int) -> list[str]:
        made = (name for node in trunk.nodes[block.start : block.end] for name in node.outputs)
        return [name for name in made if trunk.last_read.get(name, -1) >= past]

    results: list[list[str] | None] = []
    for block, following in pairwise(chain):
        is_tight = set(leaving(block, block.end)) == set(following.carried)
        results.append(
            following.carried if is_tight and not leaving(block, following.end) else None
        )
    last = chain[-1]
    final = leaving(last, last.end) or [
        n for n in trunk.nodes[last.end - 1].outputs if n in outputs
    ]
    if len(last.carried) > 1 and len(chain) > 1:
        by_code = {code: name for name, code in last.codes.items()}
        like = [by_code.get(chain[-2].codes.get(name, -1), "") for name in last.carried]
        return [*results, like if all(like) and set(final) <= set(like) else None]
    return [*results, final if len(final) == 1 else None]


def _growth(
    trunk: Trunk, blocks: list[Block], results: list[list[str]]
) -> tuple[Shape, ...] | None:
    """What every block adds to the sizes that it carries, if they all add the same."""
    steps = set()
    for block, handed in zip(blocks, results, strict=True):
        if not handed or len(handed) != len(block.carried):
            return None
        step = []
        for shapes in zip(map(trunk.shape, block.carried), map(trunk.shape, handed), strict=True):
            before, after = shapes
            if before is None or after is None or len(before) != len(after):
                return None
            step.append(tuple(new - old for old, new in zip(before, after, strict=True)))
        steps.add(tuple(step))
    return steps.pop() if len(steps) == 1 else None


def _plan(trunk: Trunk, stage: Stage, chain: list[Block]) -> _Plan | None:
    """Keep a first or last block apart where that leaves the fewest different blocks."""
    handed, plans = _results(trunk, chain), []
    for before, after in product((0, 1), repeat=2):
        span = slice(before, len(chain) - after)
        blocks, results = chain[span], [names for names in handed[span] if names is not None]
        if not blocks or len(results) < len(blocks):
            continue
        growth = _growth(trunk, blocks, results)
        cycle = shortest_period([block.signature for block in blocks])
        grows = growth is not None and any(size != 0 for shape in growth for size in shape)
        if growth is not None and grows == stage.grows and not (grows and cycle > 1):
            plans.append(_Plan(before, blocks, after, cycle, results, growth if grows else ()))
    best = min(plans, key=lambda p: (p.before + p.after + p.cycle, -p.cycle), default=None)
    return best and _stored_alike(trunk, best)


def _stored_alike(trunk: Trunk, plan: _Plan) -> _Plan:
    """Keep blocks apart whose weights have another type, or are frozen when the others are not."""
    stored = trunk.folded.graph.stored
    kinds = [
        Counter(
            (stored[n].tensor.dtype, stored[n].frozen, stored[n].tensor.rank)
            for n in block.private
            if n in stored and n in trunk.folded.learned
        )
        for block in plan.rolled
    ]
    spans, start = [], 0
    for end in range(1, len(kinds) + 1):
        if end - 1 - plan.cycle >= start and kinds[end - 1] != kinds[end - 1 - plan.cycle]:
            start = end - plan.cycle
        spans.append((end - start, start, end))
    _, start, end = max(spans)
    return plan._replace(
        before=plan.before + start,
        rolled=plan.rolled[start:end],
        after=plan.after + len(kinds) - end,
        results=plan.results[start:end],
    )


def _without_a_head(trunk: Trunk, chain: list[Block]) -> list[Block]:
    """A last lone layer that lacks the others' activation is a classifier as wide as they are."""
    *rest, last = chain
    is_lone = sum(map(trunk.has_macs, last.nodes)) == 1
    if len(rest) > 0 and is_lone and last.end - last.start < rest[-1].end - rest[-1].start:
        return rest
    return chain


def _starred(blocks: Sequence[Block], trunk: Trunk) -> Callable[[Node], Node]:
    """Puts * for the number of the block in a node's scope: layer3.*.conv1."""
    scopes = [trunk.nodes[block.end - 1].scope for block in (blocks[0], blocks[-1])]
    firsts = [
        next(n.scope for n in block.nodes if trunk.has_macs(n)) for block in (blocks[0], blocks[-1])
    ]
    first, last = firsts if firsts[0] != firsts[1] else scopes
    level = next((n for n, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), None)

    def rename(node: Node) -> Node:
        scope = node.scope
        if level is None or len(scope) <= level or scope[:level] != first[:level]:
            return node
        stem = scope[level].rstrip("0123456789")
        return node._replace(scope=(*scope[:level], f"{stem}*", *scope[level + 1 :]))

    return rename


class _Roller:
    def __init__(self, trunk: Trunk) -> None:
        self.trunk, self.graph = trunk, trunk.folded.graph
        self.outputs = set(self.graph.outputs)
        self.replaced: dict[str, Node | None] = {}  # by a node's first output
        self.moved: set[str] = set()
        self.twins: dict[str, str] = {}

    def _body(self, block: Block, results: list[str], rename: Callable[[Node], Node]) -> Graph:
        made = (name for node in block.nodes for name in node.outputs)
        leaving = [name for name in made if name in self.outputs and name not in results]
        stored = {
            name: self.graph.stored[name] for name in block.private if name in self.graph.stored
        }
        nodes = tuple(map(rename, block.nodes))
        return Graph(nodes, dict.fromkeys(block.carried), (*results, *leaving), stored)

    def roll(self, plan: _Plan, times: Dim, name: str) -> None:
        blocks, rename = plan.rolled, _starred(plan.rolled, self.trunk)
        bodies = tuple(self._body(blocks[n], plan.results[n], rename) for n in range(plan.cycle))
        carried = len(blocks[0].carried)
        outputs = (*plan.results[-1], *(name for body in bodies for name in body.outputs[carried:]))
        for position, block in enumerate(blocks):
            self.replaced.update((node.outputs[0], None) for node in block.nodes)
            self.moved.update(block.private, (name for n in block.nodes for name in n.outputs))
            own, kept = (self._inputs(b) for b in (block, blocks[position % plan.cycle]))
            self.twins.update(zip(own, kept, strict=False))
        self.moved.difference_update(outputs)
        repeat = Repeat(times, bodies, f"i_{name}", plan.growth)
        last = self.trunk.nodes[blocks[-1].end - 1]
        self.replaced[last.outputs[0]] = repeat.node(tuple(blocks[0].carried), outputs, name)

    def _inputs(self, block: Block) -> list[str]:
        return [name for name in block.private if name in self.graph.inputs]

    def result(self) -> Graph:
        nodes = (self.replaced.get(node.outputs[0], node) for node in self.graph.nodes)
        return Graph(
            tuple(node for node in nodes if node is not None),
            self.graph.inputs,
            tuple(name for name in self.graph.outputs if name not in self.moved),
            {name: entry for name, entry in self.graph.stored.items() if name not in self.moved},
        )


def _layers_covered(trunk: Trunk, stages: list[Stage]) -> int:
    place = partial(bisect_left, trunk.layers)
    return sum(place(stage.cuts[-1]) - place(stage.cuts[0]) for stage in stages)


def roll(folded: Folded, is_excluded: Callable[[Node], bool]) -> Rolled:
    # Some exporters shuffle a block's nodes. Depth first from the outputs, like blocks come alike.
    by_need = folded.graph._replace(nodes=running_order(folded.graph.nodes[::-1]))
    trunks = (Trunk(folded), Trunk(folded._replace(graph=by_need)))
    found = [(trunk, find_stages(trunk, is_excluded)) for trunk in trunks]
    trunk, stages = max(found, key=lambda pair: _layers_covered(*pair))
    planned, refused = [], []
    for stage, whole_chain in zip(stages, cut_into_blocks(trunk, stages), strict=True):
        chain = _without_a_head(trunk, whole_chain)
        start = stage.cuts[0] if stage.lead is None else stage.lead
        nodes = trunk.nodes[start : chain[-1].end]
        if len(chain) + (stage.lead is not None) < 2:
            continue
        plan = _plan(trunk, stage, chain)
        span = f"The like blocks from {nodes[0].name} to {nodes[-1].name}"
        if plan is None:
            refused.append(f"{span} are no plain chain, so their number stays.")
        elif len({frozenset(block.shared & folded.learned) for block in plan.rolled}) > 1:
            refused.append(f"{span} share weights with other layers, so their number stays.")
        else:
            planned.append((stage, plan, nodes))
    roller, depths = _Roller(trunk), []
    for position, (stage, plan, nodes) in enumerate(planned, 1):
        name = f"L{position}" if len(planned) > 1 else "L"
        before = plan.before + (stage.lead is not None)
        roller.roll(plan, symbol(name) - before - plan.after, name)
        blocks = before + len(plan.rolled) + plan.after
        shares = folded.learned.isdisjoint(plan.rolled[0].private)
        depths.append(
            Depth(name, blocks, before, plan.after, plan.cycle, stage.grows, shares, nodes)
        )
    return Rolled(roller.result(), depths, roller.twins, refused)
