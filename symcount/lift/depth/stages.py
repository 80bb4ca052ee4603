"""Finding the stages of a network: chains of like blocks. Names play no part."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from symcount.graph import Node, Shape
from symcount.lift.depth.main_path import Trunk
from symcount.lift.depth.periods import Run, runs

_MOST_LIKE_LAYERS = 8  # in one block, such as the two convolutions of a residual block
_MOST_SHORTCUT_LAYERS = 2
_LONGEST_SINGLE = 32  # layers in a residual block that is not repeated
_LONG_BLOCK = 4  # layers: too many to be the inside of a residual block


class Stage(NamedTuple):
    cuts: list[int]  # where each block starts in the trunk, and where the last one ends
    lead: int | None  # where a first block starts that differs by its stride or shortcut
    grows: bool


class _Chain(NamedTuple):
    """Blocks of `period` layers each, the first of which starts at layer `first`."""

    first: int
    period: int
    blocks: int

    @property
    def layers(self) -> range:
        return range(self.first, self.first + self.period * self.blocks)


class _Finder:
    def __init__(self, trunk: Trunk, is_excluded: Callable[[Node], bool]) -> None:
        self.trunk = trunk
        self.taken = [is_excluded(trunk.nodes[at]) or trunk.is_head(at) for at in trunk.layers]
        self.chains: list[tuple[_Chain, bool]] = []

    def take(self, chain: _Chain, grows: bool) -> None:
        self.chains.append((chain, grows))
        self.taken[chain.layers.start : chain.layers.stop] = [True] * len(chain.layers)

    def take_runs(self, grows: bool) -> None:
        likeness = [self.trunk.likeness(layer, grows) for layer in range(len(self.taken))]
        for run in sorted(runs(likeness), key=lambda run: (run.start - run.end, run.period)):
            if self.taken[run.start : run.end].count(False) >= 2 * run.period:
                for chain in self._best_chains(run, grows):
                    self.take(chain, grows)

    def _best_chains(self, run: Run, grows: bool) -> list[_Chain]:
        """The way to cut a run that covers most of it, with the narrowest, smallest blocks."""
        length = run.end - run.start
        periods = range(
            run.period, min(length // 2, _MOST_LIKE_LAYERS * run.period) + 1, run.period
        )
        best: tuple[tuple[int, ...], list[_Chain]] = ((0,), [])
        for period in periods:
            for first in range(run.start, min(run.start + period, run.end - 2 * period + 1)):
                whole = _Chain(first, period, (run.end - first) // period)
                chains = [c for c in self._pieces(whole) if self._is_chained(c, grows)]
                if period > run.period:
                    chains = list(filter(self._is_wired_alike, chains))
                if chains:
                    covered = sum(len(chain.layers) for chain in chains)
                    narrowest = self.trunk.narrowest[chains[0].first]
                    best = max(best, ((covered, -narrowest, -period, first), chains))
            if best[0][0] > length - run.period:
                break
        return best[1]

    def _pieces(self, whole: _Chain) -> Iterator[_Chain]:
        """Split where a block is taken, or where another number of tensors passes between two."""
        narrowest, period = self.trunk.narrowest, whole.period

        def crossing(start: int) -> int | None:
            is_free = not any(self.taken[start : start + period])
            return narrowest[start] if is_free and narrowest[start] else None

        before: list[int] = []
        for severed, group in groupby(whole.layers[::period], crossing):
            starts = list(group)
            # A first block may take from a stored tensor what later ones take from each other.
            opens = len(before) == 1 and 0 < (crossing(before[0]) or 0) < (severed or 0)
            before, starts = starts, before * (opens and period >= _LONG_BLOCK) + starts
            if severed and narrowest[starts[-1] + period] > severed:
                starts.pop()
            if severed and len(starts) > 1:
                yield _Chain(starts[0], period, len(starts))

    def _is_wired_alike(self, chain: _Chain) -> bool:
        """Where all layers are alike, only the nodes between them tell where a block ends."""
        layers, nodes = self.trunk.layers, self.trunk.nodes
        spans = (
            nodes[layers[n] : layers[n + chain.period - 1]] for n in chain.layers[:: chain.period]
        )
        return len({tuple(node.op for node in span) for span in spans}) == 1

    def _is_chained(self, chain: _Chain, grows: bool) -> bool:
        """Whether the second block's weights work on the first one's result, as twins do not."""
        trunk = self.trunk
        first, second = trunk.cut(chain.first), trunk.cut(chain.first + chain.period)
        last_layer = trunk.layers[chain.first + 2 * chain.period - 1]
        reached = {name for node in trunk.nodes[first:second] for name in node.outputs}
        if grows and not any(node.op == "Concat" for node in trunk.nodes[first:second]):
            return False
        for at in range(second, last_layer + 1):
            if not reached.isdisjoint(trunk.reads[at]):
                if trunk.has_weights(at) and trunk.has_macs(trunk.nodes[at]):
                    return True
                reached.update(trunk.nodes[at].outputs)
        return False

    def take_single_blocks(self) -> None:
        """A lone residual block of convolutions is a stage if a like block leads into it."""
        trunk = self.trunk
        for at, node in enumerate(trunk.nodes):
            made = [trunk.made_at.get(name) for name in node.inputs]
            if node.op == "Add" and None not in made:
                source = min(n for n in made if n is not None)
                first, past = bisect_right(trunk.layers, source), bisect_right(trunk.layers, at)
                chain = _Chain(first, past - first, 1)
                if self._is_single_block(chain, trunk.nodes[source]):
                    self.take(chain, grows=False)

    def _is_single_block(self, chain: _Chain, source: Node) -> bool:
        trunk, first, past = self.trunk, chain.layers.start, chain.layers.stop
        if chain.period > _LONGEST_SINGLE or any(self.taken[first:past]):
            return False
        is_closed = trunk.narrowest[first] >= max(trunk.narrowest[past], 1)
        kinds = self._kinds(chain.layers)
        if not is_closed or sum(n for (op, _), n in kinds.items() if "Conv" in op) < 2:
            return False
        opening = trunk.reads[trunk.made_at[source.outputs[0]] + 1 : trunk.layers[first] + 1]
        lead = self.lead(chain) if any(source.outputs[0] in names for names in opening) else None
        return lead is not None and not self._is_residual(lead, first)

    def _is_residual(self, first: int, past: int) -> bool:
        """Whether these layers give the shape that they take, and so open no stage."""
        before, after = (self.trunk.cut(gap) - 1 for gap in (first, past))
        shapes = (self.trunk.shape(self.trunk.nodes[at].outputs[0]) for at in (before, after))
        return before >= 0 and len(set(shapes)) == 1

    def _kinds(self, layers: range) -> Counter[tuple[str, Shape]]:
        """The contractions among these layers, by operator and kernel."""
        trunk, kinds = self.trunk, Counter[tuple[str, Shape]]()
        for layer in layers:
            if trunk.has_macs(node := trunk.nodes[trunk.layers[layer]]):
                weight = next(iter(trunk.weight_shapes(layer)), None) or ()
                kinds[node.op, weight[2:] if "Conv" in node.op else ()] += 1
        return kinds

    def lead(self, chain: _Chain) -> int | None:
        """The first layer of a block before the chain that has its layers, and maybe a shortcut."""
        trunk, block = self.trunk, range(chain.first, chain.first + chain.period)
        wanted = self._kinds(block)
        results = {trunk.likeness(layer, grows=True) for layer in block}
        for start in reversed(range(max(chain.first - 3 * chain.period - 1, 0), chain.first)):
            if self.taken[start]:
                break
            window = range(start, chain.first)
            found = self._kinds(window)
            if trunk.narrowest[start] <= trunk.narrowest[chain.first] and not wanted - found:
                products = (n for n in window if trunk.has_macs(trunk.nodes[trunk.layers[n]]))
                is_like = any(trunk.likeness(layer, grows=True) in results for layer in products)
                is_short = (found - wanted).total() <= _MOST_SHORTCUT_LAYERS
                return start if is_like and is_short else None
        return None

    def _block_starts(self, chain: _Chain) -> list[int]:
        """Where blocks start within one period, which may hold several that differ in one part.

        Local attention, MLP, global attention, MLP is two blocks: every second part is the same.
        """
        trunk, first = self.trunk, chain.first
        offsets = range(chain.period + 1)
        starts = [n for n in offsets if trunk.narrowest[first + n] == trunk.narrowest[first]]
        spans = [range(first + start, first + end) for start, end in pairwise(starts)]
        parts = [[trunk.likeness(layer, grows=False) for layer in span] for span in spans]
        for size in range(2, len(parts) // 2 + 1):
            if len(parts) % size == 0 and starts[-1] == chain.period:
                cuts = [trunk.cut(first + start) for start in starts[size::size]]
                shapes = {trunk.shape(trunk.nodes[cut - 1].outputs[0]) for cut in cuts}
                for n in range(size):
                    is_common = all(part == parts[n] for part in parts[n::size])
                    if is_common and self._kinds(spans[n]).total() > 1 and len(shapes) == 1:
                        return starts[:-1:size]
        return [0]

    def stage(self, chain: _Chain, grows: bool) -> Stage:
        trunk = self.trunk
        offsets = [0] if grows else self._block_starts(chain)
        gaps = [first + offset for first in chain.layers[:: chain.period] for offset in offsets]
        cuts = [trunk.cut(gap) for gap in gaps[:2]]
        cuts += [trunk.cut(gap, cuts[1], grows) for gap in gaps[2:]]
        cuts.append(trunk.closing_cut(chain.layers.stop, cuts[-1], grows))
        lead = None if grows else self.lead(chain)
        return Stage(cuts, None if lead is None else trunk.cut(lead), grows)


def find_stages(trunk: Trunk, is_excluded: Callable[[Node], bool]) -> list[Stage]:
    """In the order of the graph."""
    finder = _Finder(trunk, is_excluded)
    finder.take_runs(grows=False)
    finder.take_runs(grows=True)
    finder.take_single_blocks()
    stages = [finder.stage(*entry) for entry in sorted(finder.chains)]
    for stage, following in pairwise(stages):
        stage.cuts[-1] = min(stage.cuts[-1], following.cuts[0])
    return stages
