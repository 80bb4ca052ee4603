"""Rolling each stage into a `Repeat`, so that its blocks are lifted and counted once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from symcount.dims import Condition, Dim, ratio, symbol
from symcount.graph import Graph, Node, Repeat, Stored, Tensor
from symcount.graph.order import running_order
from symcount.graph.roles import Role
from symcount.lift.depth.blocks import Block, Plan, cut_into_blocks, plan_rolling
from symcount.lift.depth.main_path import MainPath, common_scope
from symcount.lift.depth.odd_blocks import Listed, listed_blocks
from symcount.lift.depth.stages import Stage, find_stages
from symcount.lift.depth.wiring import as_collected, collector
from symcount.lift.fold import Folded
from symcount.progress import activity

_TAPPED = "later layers read each block's result"
_MOSTLY = 0.9  # of the layers


class Depth(NamedTuple):
    """A stage as it was rolled."""

    symbol: str
    blocks: int  # in the export
    before: int  # blocks kept apart in front of the Repeat, as they differ
    after: int
    cycle: int
    grows: bool
    shares_weights: bool
    nodes: list[Node]  # of its main path, from the first block to the last


class Refused(NamedTuple):
    """Identical blocks that were not rolled."""

    nodes: Sequence[Node]
    reason: str


class Rolled(NamedTuple):
    graph: Graph
    depths: Sequence[Depth] = ()
    stand_ins: Sequence[tuple[str, str]] = ()  # each input of a rolled block, and the body's own
    conditions: Sequence[Condition] = ()
    refused: Sequence[Refused] = ()


class _Planned(NamedTuple):
    plan: Plan
    chain: list[Block]
    start: int  # on the main path, with a first block that differs
    grows: bool
    before: int  # blocks that count, and are not rolled
    after: int
    listed: tuple[str, ...]  # the list of modules that its blocks make up, if they do
    step: int  # of those modules in each rolled block

    @property
    def blocks(self) -> int:
        return self.before + self.step * len(self.plan.rolled) + self.after

    def rolled(self, name: str) -> Dim:
        """How many of the blocks are in the Repeat, at the depth of this name."""
        return symbol(name) - self.before - self.after

    @property
    def skips_in(self) -> set[str]:
        return {name for block in self.plan.rolled for name in block.skips_in}

    @property
    def skips_out(self) -> list[str]:
        return [name for block in self.plan.rolled for name in block.skips_out]


def _without_a_head(path: MainPath, chain: list[Block]) -> list[Block]:
    """A last lone layer that lacks the others' activation is a classifier as wide as they are."""
    if len(chain) < 2 or len(products := path.products(chain[-1].start, chain[-1].end)) != 1:
        return chain
    previous, last = chain[-2:]
    is_shorter = (
        last.end - products[0] < previous.end - path.products(previous.start, previous.end)[-1]
    )
    return chain[:-1] if is_shorter else chain


def _starred(blocks: Sequence[Block], path: MainPath) -> Callable[[Node], Node]:
    """Puts * for the number of the block in a node's scope: layer3.*.conv1."""
    ends = blocks[0], blocks[-1]
    first, last = (path.nodes[path.products(b.start, b.end)[0]].scope for b in ends)
    if first == last:
        first, last = (path.nodes[block.end - 1].scope for block in ends)
    level = len(common_scope((first, last)))

    def rename(node: Node) -> Node:
        scope = node.scope
        if level >= min(map(len, (first, last, scope))) or scope[:level] != first[:level]:
            return node
        stem = scope[level].rstrip("0123456789")
        return node._replace(scope=(*scope[:level], f"{stem}*", *scope[level + 1 :]))

    return rename


class _Roller:
    def __init__(self, path: MainPath) -> None:
        self.path, self.graph = path, path.folded.graph
        self.outputs = set(self.graph.outputs)
        self.stored = dict(self.graph.stored)
        self.replaced: dict[str, Sequence[Node]] = {}  # by a node's first output
        self.moved: set[str] = set()
        self.renamed: dict[str, str] = {}  # a skip of a block that is rolled away: its stand-in
        self.stand_ins: list[tuple[str, str]] = []

    def _body(self, block: Block, rename: Callable[[Node], Node]) -> Graph:
        results = block.results or []
        made = (name for node in block.nodes for name in node.outputs)
        leaving = [
            n for n in made if (n in self.outputs or n in block.skips_out) and n not in results
        ]
        stored = {name: self.stored[name] for name in block.private if name in self.stored}
        nodes = tuple(rename(self._reading_stand_ins(node)) for node in block.nodes)
        return Graph(nodes, dict.fromkeys(block.carried), (*results, *leaving), stored)

    def _reading_stand_ins(self, node: Node) -> Node:
        if self.renamed.keys().isdisjoint(node.inputs):
            return node
        return node._replace(inputs=tuple(self.renamed.get(name, name) for name in node.inputs))

    def roll(self, stage: _Planned, name: str) -> None:
        plan, blocks = stage.plan, stage.plan.rolled
        rename, times = _starred(blocks, self.path), ratio(stage.rolled(name), stage.step)
        bodies = tuple(self._body(block, rename) for block in blocks[: plan.cycle])
        carried, results = blocks[0].carried, blocks[-1].results or []
        outputs = (*results, *(name for body in bodies for name in body.outputs[len(carried) :]))
        for position, block in enumerate(blocks):
            self.replaced.update((node.outputs[0], ()) for node in block.nodes)
            self.moved.update(block.private, (name for n in block.nodes for name in n.outputs))
            own, kept = (self._inputs(b) for b in (block, blocks[position % plan.cycle]))
            self.stand_ins += zip(own, kept, strict=False)
        self.moved.difference_update(outputs)
        repeat = Repeat(times, bodies, f"i_{name}", plan.growth)
        last = self.path.nodes[blocks[-1].end - 1]
        self.replaced[last.outputs[0]] = [repeat.node(tuple(carried), outputs, name)]
        final = dict(zip(blocks[0].results or (), results, strict=True))
        for skips in zip(*(block.skips_out for block in blocks), strict=True):
            stand_in = final.get(skips[0], skips[0])
            self.renamed |= dict.fromkeys(skips, stand_in)
            if (at := collector(self.path, skips, end := stage.chain[-1].end)) is not None:
                joined = [as_collected(self.path, skip, end) for skip in skips]
                self.replaced |= dict.fromkeys(set(joined[1:]) - set(skips), ())
                source = self.renamed.get(joined[0], joined[0])
                self._collect(self.path.nodes[at], joined, source, times)

    def _collect(self, concat: Node, skips: Sequence[str], stand_in: str, times: Dim) -> None:
        """Let a Concat of what each block gives take one such tensor, tiled."""
        *earlier, concat = self.replaced.get(concat.outputs[0], [concat])
        name, rank = f"{stand_in}@blocks", len(self.path.shape(skips[0]) or ())
        repeats = tuple(times if n == concat.attrs["axis"] % rank else 1 for n in range(rank))
        self.stored[f"{name}@repeats"] = Stored(Tensor((rank,), "int64", repeats), Role.CONSTANT)
        inputs = (stand_in, f"{name}@repeats")
        tile = Node("Tile", inputs, (name,), {}, name, concat.scope, "", concat.opset)
        joined = (name if old == skips[0] else old for old in concat.inputs if old not in skips[1:])
        self.replaced[concat.outputs[0]] = [*earlier, tile, concat._replace(inputs=tuple(joined))]

    def _inputs(self, block: Block) -> list[str]:
        return [name for name in block.private if name in self.graph.inputs]

    def result(self) -> Graph:
        nodes = (
            new for old in self.graph.nodes for new in self.replaced.get(old.outputs[0], [old])
        )
        return Graph(
            tuple(map(self._reading_stand_ins, nodes)),
            self.graph.inputs,
            tuple(name for name in self.graph.outputs if name not in self.moved),
            {name: entry for name, entry in self.stored.items() if name not in self.moved},
        )


def _skip_pairs(stages: Sequence[_Planned]) -> Iterator[tuple[int, int]]:
    """Each stage whose blocks give skips, with each whose blocks read them."""
    givers = {
        name: position
        for position, stage in enumerate(stages)
        for block in stage.chain
        for name in block.skips_out
    }
    for reader, stage in enumerate(stages):
        read = {givers[name] for name in stage.skips_in if name in givers}
        yield from ((giver, reader) for giver in sorted(read))


def _has_loose_skips(path: MainPath, stages: Sequence[_Planned], position: int) -> bool:
    """Whether another block would need a skip that no stage gives, or give one that none reads."""
    stage, pairs = stages[position], list(_skip_pairs(stages))
    if stage.skips_in and not any(reader == position for _, reader in pairs):
        return True
    is_collected = collector(path, stage.skips_out, stage.chain[-1].end) is not None
    is_read = is_collected or any(giver == position for giver, _ in pairs)
    return any(block.skips_out for block in stage.chain[:-1]) and not is_read


def _with_odd_blocks(path: MainPath, stage: Stage, chain: list[Block], plan: Plan) -> _Planned:
    """Count the blocks that differ, by the list of modules if the file has one."""
    starts, end = [block.start for block in chain], chain[-1].end
    listed = listed_blocks(path, starts, end)
    if stage.lead is not None and not (listed and (listed.before == 0 or listed.step > 1)):
        starts.insert(0, stage.lead)
        listed = listed_blocks(path, starts, end)
    scope, before, after, step = listed or Listed((), 0, 0)
    before += step * (plan.before + len(starts) - len(chain))
    after += step * plan.after
    return _Planned(plan, chain, starts[0], stage.grows, before, after, scope, step)


def _lies_in(path: MainPath, nodes: Sequence[Node], lists: Iterable[tuple[str, ...]]) -> bool:
    module = common_scope(node.scope for node in nodes if node.outputs[0] in path.folded.macs)
    return any(module[: len(scope)] == scope for scope in lists)


def _is_nested(path: MainPath, stage: _Planned, lists: Iterable[tuple[str, ...]]) -> bool:
    """Whether it lies inside one block of another stage."""
    module = path.module(stage.chain[0].start, stage.chain[-1].end)
    others = (scope for scope in lists if scope != stage.listed)
    return any(len(module) > len(scope) and module[: len(scope)] == scope for scope in others)


def _plan(
    path: MainPath, is_excluded: Callable[[Node], bool]
) -> tuple[list[_Planned], list[Refused]]:
    stages, tapped = find_stages(path, is_excluded)
    planned, refused = [], [Refused(path.nodes[span.start : span.stop], _TAPPED) for span in tapped]
    for stage, whole_chain in zip(stages, cut_into_blocks(path, stages), strict=True):
        chain = _without_a_head(path, whole_chain)
        start = stage.cuts[0] if stage.lead is None else stage.lead
        nodes = path.nodes[start : chain[-1].end]
        if len(chain) + (stage.lead is not None) < 2:
            continue
        plan = plan_rolling(path, chain, stage.grows)
        if plan is None:
            refused += [] if stage.grows else [Refused(nodes, "their connections differ")]
        elif len({frozenset(block.shared & path.folded.learned) for block in plan.rolled}) > 1:
            refused.append(Refused(nodes, "they share weights with other layers"))
        else:
            planned.append(_with_odd_blocks(path, stage, chain, plan))
    lists = {entry.listed for entry in planned if entry.listed}
    planned = [entry for entry in planned if not _is_nested(path, entry, lists)]
    refused = [entry for entry in refused if not _lies_in(path, entry.nodes, lists)]
    while loose := [n for n in range(len(planned)) if _has_loose_skips(path, planned, n)]:
        stage_ = planned.pop(loose[0])
        nodes = path.nodes[stage_.start : stage_.chain[-1].end]
        refused.append(Refused(nodes, _TAPPED))
    return planned, refused


def _coverage(path: MainPath, stages: Sequence[_Planned]) -> float:
    spans = (range(stage.chain[0].start, stage.chain[-1].end) for stage in stages)
    return sum(path.is_layer(at) for span in spans for at in span) / max(len(path.layers), 1)


@activity("lifting: finding repeated blocks")
def roll(folded: Folded, is_excluded: Callable[[Node], bool]) -> Rolled:
    path = MainPath(folded)
    stages, refused = _plan(path, is_excluded)
    if _coverage(path, stages) < _MOSTLY:
        # Some exporters shuffle a block's nodes. Depth first from the outputs, they come alike.
        nodes = running_order(folded.graph.nodes[::-1])
        if nodes != folded.graph.nodes:
            other = MainPath(folded._replace(graph=folded.graph._replace(nodes=nodes)))
            found = _plan(other, is_excluded)
            if _coverage(other, found[0]) > _coverage(path, stages):
                path, (stages, refused) = other, found
    names = [f"L{n}" for n in range(1, len(stages) + 1)] if len(stages) > 1 else ["L"]
    roller, depths, conditions = _Roller(path), [], []
    for stage, name in zip(stages, names, strict=False):
        roller.roll(stage, name)
        plan, own = stage.plan, path.nodes[stage.start : stage.chain[-1].end]
        shares = folded.learned.isdisjoint(plan.rolled[0].private)
        numbers = stage.blocks, stage.before, stage.after, plan.cycle * stage.step
        depths.append(Depth(name, *numbers, stage.grows, shares, own))
        if stage.step > 1:
            conditions.append(Condition(stage.step, "divides", stage.rolled(name)))
        needs_a_block = not set(plan.rolled[0].skips_out) <= set(plan.rolled[0].results or ())
        if (least := stage.before + stage.after + needs_a_block) > 1:
            conditions.append(Condition(symbol(name), "≥", least))
    for giver, reader in _skip_pairs(stages):
        more = stages[reader].blocks - stages[giver].blocks
        conditions.append(Condition(symbol(names[reader]), "=", symbol(names[giver]) + more))
    return Rolled(roller.result(), depths, roller.stand_ins, conditions, refused)
