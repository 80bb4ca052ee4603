"""Finding the stages of a network: chains of identical blocks.

The layers, in order, are a sequence in which a stage is a stretch that repeats. Each such stretch,
longest first, is cut into blocks where the fewest tensors cross, and then split wherever the blocks
are not connected alike. Module names only ever split a chain; they never make one.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import reduce
from itertools import groupby, pairwise, takewhile
from operator import or_
from typing import NamedTuple

from symcount.graph import Node
from symcount.lift.depth.main_path import MainPath, common_scope
from symcount.lift.depth.odd_blocks import first_block
from symcount.lift.depth.periods import Stretch, repeating_stretches
from symcount.lift.depth.wiring import Wiring, collector, wiring

_MOST_LIKE_LAYERS = 8  # in one block, such as the two convolutions of a residual block
_MOST_PHASES = 3  # tried for one period
_MOST_INSIDE_A_RESIDUAL = 3  # identical layers under one shortcut, which are no stage
_LONGEST_SINGLE = 48  # layers in a block that is not repeated
_FEWEST_GROWING = 3  # blocks; two show one step, which anything can be


class Stage(NamedTuple):
    cuts: list[int]  # where each block starts on the main path, and where the last one ends
    lead: int | None  # where a first block starts that differs by its stride or shortcut
    grows: bool


class _Chain(NamedTuple):
    """Blocks of `period` layers each, the first of which starts at layer `first`."""

    first: int
    period: int
    cuts: list[int]

    @property
    def blocks(self) -> int:
        return len(self.cuts) - 1

    @property
    def layers(self) -> range:
        return range(self.first, self.first + self.period * self.blocks)


class _Cutter:
    """Places the cuts among some layers, for blocks of `period` layers."""

    def __init__(self, path: MainPath, layers: range, period: int, grows: bool) -> None:
        self.path, self.period, self.grows = path, period, grows
        self.crossing = path.crossing(layers, period, with_last_concat=grows)

    def narrowest(self, gap: int) -> int:
        return min(self.crossing[cut] for cut in self.path.gap(gap))

    def _cut(self, gap: int) -> int:
        """The last narrowest cut, short of a node that joins a skip connection to the features."""
        cuts, least = self.path.gap(gap), self.narrowest(gap)
        narrow = [cut for cut in cuts if self.crossing[cut] == least]
        joins = (c for c in narrow if c + 1 in narrow and len(self.path.reads[c]) > 1)
        return next(joins, narrow[-1])

    def _ending(self, cut: int) -> list[Hashable]:
        """The nodes between the last layer and this cut."""
        start = self.path.gap(self.path.layers_up_to[cut - 1] if cut else 0).start
        return [self.path.summary(at, not self.grows) for at in range(start, cut)]

    def _after(self, gap: int, ending: list[Hashable]) -> int | None:
        """The cut in this gap that comes after just these nodes."""
        cut = self.path.gap(gap).start + len(ending)
        return cut if cut in self.path.gap(gap) and self._ending(cut) == ending else None

    def _outer(self, gap: int, inner: int, *, is_last: bool) -> int:
        """The start of the first block or the end of the last, as like an inner cut as can be."""
        path, cuts = self.path, self.path.gap(gap)
        if is_last and (cut := self._after(gap, self._ending(inner))) is not None:
            return cut
        last_node = path.summary(inner - 1, not self.grows)
        narrow = [c for c in cuts if self.crossing[c] <= max(self.narrowest(gap), is_last)]
        like = [c for c in narrow if c and path.summary(c - 1, not self.grows) == last_node]
        return (like or narrow)[0] if is_last else max(like, default=self._cut(gap))

    def cuts(self, gaps: Sequence[int]) -> list[int]:
        """A block may not show where it ends; then it ends as another with those nodes does."""
        first, *between, last = gaps
        inner = list(map(self._cut, between))
        closing = min(self.path.gap(last), key=self.crossing.__getitem__)
        for ending in sorted({tuple(self._ending(cut)) for cut in (*inner, closing)}, key=len):
            like = (self._after(gap, list(ending)) or 0 for gap in between)
            inner = list(map(max, inner, like))
        start = self._outer(first, inner[0], is_last=False)
        return [start, *inner, self._outer(last, inner[-1], is_last=True)]

    def chain(self, first: int, blocks: int) -> _Chain:
        gaps = range(first, first + blocks * self.period + 1, self.period)
        return _Chain(first, self.period, self.cuts(gaps))


class _Finder:
    def __init__(self, path: MainPath, is_excluded: Callable[[Node], bool]) -> None:
        self.path = path
        self.taken = [is_excluded(path.nodes[at]) or path.is_head(at) for at in path.layers]
        self.stages: list[Stage] = []

    def take(self, chain: _Chain, grows: bool) -> None:
        path, (start, second, *_) = self.path, chain.cuts
        lead = None if grows else first_block(path, start, second, self.taken)
        cuts = chain.cuts if grows or chain.blocks < 2 else self._with_alternating_blocks(chain)
        if not _is_a_fixed_pair(path, stage := Stage(cuts, lead, grows)):
            self.stages.append(stage)
        first = chain.first if lead is None else bisect_left(path.layers, lead)
        self.taken[first : chain.layers.stop] = [True] * (chain.layers.stop - first)

    def take_repeats(self, grows: bool) -> None:
        likeness = [self.path.likeness(layer, grows) for layer in range(len(self.taken))]
        found: list[Stretch | _Chain] = [*repeating_stretches(likeness)]
        found += () if grows else self._residual_blocks()
        for stretch in sorted(found, key=lambda one: (-len(one.layers), one.period)):
            if isinstance(stretch, _Chain):
                self._take_single(stretch)
            elif self.taken[stretch.start : stretch.end].count(False) >= 2 * stretch.period:
                for chain in self._best_chains(stretch, grows):
                    self.take(chain, grows)

    def _best_chains(self, stretch: Stretch, grows: bool) -> list[_Chain]:
        """The way to cut a stretch that covers most of it, in the fewest stages."""
        start, end, unit = stretch
        best: tuple[tuple[int, ...], list[_Chain]] = ((0,), [])
        for period in range(unit, min((end - start) // 2, _MOST_LIKE_LAYERS * unit) + 1, unit):
            cutter = _Cutter(self.path, range(start, end), period, grows)
            phases = sorted(
                (cutter.narrowest(first + period), -((end - first) // period), -first)
                for first in range(start, min(start + period, end - 2 * period + 1))
            )
            is_done, found = False, math.inf
            for severed, blocks, first in phases[:_MOST_PHASES]:
                if severed > found:
                    break
                wired_alike = list(self._split(cutter, -first, -blocks))
                chains = [part for chain in wired_alike for part in self._by_module(cutter, chain)]
                covered = sum(len(chain.layers) - unit for chain in chains)
                best = max(best, ((covered, -severed, -period, -first), chains))
                found = severed if wired_alike else found
                is_done |= any(len(chain.layers) > end - start - period for chain in wired_alike)
            if is_done:
                break
        return best[1]

    def _split(self, cutter: _Cutter, first: int, blocks: int) -> Iterator[_Chain]:
        """The chains among these blocks in which all are connected alike."""
        if blocks < (_FEWEST_GROWING if cutter.grows else 2):
            return
        chain = cutter.chain(first, blocks)
        wired = wiring(self.path, chain.cuts)
        starts = self._breaks(chain, wired) or self._breaks_at_skips(chain, wired)
        for start, end in pairwise((0, *starts, blocks)) if starts else ():
            yield from self._split(cutter, first + start * cutter.period, end - start)
        is_stage = not starts and self._is_chained(chain, cutter.grows)
        if is_stage and not self._is_inside_a_residual(chain, wired[1]):
            yield chain

    def _breaks(self, chain: _Chain, wired: list[Wiring]) -> list[int]:
        """The blocks that cannot be in one stage with the block before."""
        path, start = self.path, chain.cuts[0]
        taken = [any(self.taken[n : n + chain.period]) for n in chain.layers[:: chain.period]]
        later = range(1, chain.blocks)
        if breaks := [n for n in later if taken[n - 1] or taken[n] or not wired[n].carried]:
            return breaks
        if breaks := [n for n in later if any(path.made_at[s] >= start for s in wired[n].skips_in)]:
            return breaks
        counts = [(len(block.carried), len(block.skips_in)) for block in wired]
        for n in later[1:]:  # a block with fewer inputs than the next may still open its stage
            if counts[n] != counts[n - 1]:
                breaks.append(n - 1 if counts[n] > counts[n - 1] and n > 2 else n)
        return sorted(set(breaks))

    def _breaks_at_skips(self, chain: _Chain, wired: list[Wiring]) -> list[int]:
        """A block whose features are read later ends its stage, unless every block's are."""
        skips = [block.skips_out for block in wired[:-1]]
        breaks, position = set(), 0
        for is_tapped, group in groupby(skips, bool):
            own = list(group)
            start, position = position, position + len(own)
            is_stage = len(own) > 1 or len(own) == len(skips)
            names = [name for names in own for name in names]
            if is_tapped and is_stage and self._are_merged(names, chain.cuts[-1], chain.period):
                breaks |= {start, position} - {0, len(skips)}
            elif is_tapped:
                breaks.update(range(start + 1, position + 1))
        return sorted(breaks)

    def _are_merged(self, skips: list[str], end: int, period: int) -> bool:
        """Whether any number of these could be read: by one Concat, or as a U-Net's skips."""
        path = self.path
        readers = [at for name in skips for at in path.read_at[name] if at >= end]
        far = path.layers_up_to[end - 1] + period
        return collector(path, skips, end) is not None or all(
            path.is_concat(at) or (path.is_sum(at) and path.layers_up_to[at] > far)
            for at in readers
        )

    def _by_module(self, cutter: _Cutter, chain: _Chain) -> list[_Chain]:
        """Split where the blocks pass from one list of modules to one of another length."""
        path = self.path
        modules = [path.module(*span) for span in pairwise(chain.cuts)]
        levels = [len(common_scope(pair)) for pair in pairwise(modules)]
        deepest = max(levels)
        breaks = [n for n, level in enumerate(levels, 1) if level < deepest]
        spans = list(pairwise((0, *breaks, chain.blocks)))
        if len({end - start for start, end in spans}) == 1:
            return [chain]
        firsts = ((chain.first + start * chain.period, end - start) for start, end in spans)
        return [part for first, blocks in firsts for part in self._split(cutter, first, blocks)]

    def _is_chained(self, chain: _Chain, grows: bool) -> bool:
        """Whether a layer follows the same layer of the block before, as parallel ones do not."""
        path, (first, second, third, *_) = self.path, chain.cuts
        if grows and not any(map(path.is_concat, range(first, second))):
            return False
        passed: dict[str, int] = {}  # a bit for each of the first block's layers
        for at in range(first, third):
            before = reduce(or_, (passed.get(name, 0) for name in path.reads[at]), 0)
            if path.is_product(at) and path.weights[at]:
                own = 1 << (path.layers_up_to[at] - chain.first) % chain.period
                if at >= second and before & own:
                    return True
                before |= own if at < second else 0
            passed.update(dict.fromkeys(path.nodes[at].outputs, before))
        return False

    def _is_inside_a_residual(self, chain: _Chain, second: Wiring) -> bool:
        """Whether a few layers with no shortcut of their own lie under one."""
        path, cuts = self.path, chain.cuts
        merges = [at for at in range(*cuts[1:3]) if len(path.reads[at]) > 1]
        has_shortcut = any(
            not set(second.carried).isdisjoint(path.reads[at]) and path.products(cuts[1], at)
            for at in merges
        )
        if has_shortcut or chain.blocks > _MOST_INSIDE_A_RESIDUAL:
            return False
        near = path.gap(min(chain.layers.stop + chain.period, len(path.layers))).stop - 1
        opening = path.gap(max(chain.first - chain.period, 0)).start
        result = path.shape(path.nodes[cuts[-1] - 1].outputs[0])

        def is_shortcut(name: str) -> bool:
            is_forked = path.read_at[name][0] <= path.layers[chain.first]
            return path.made_at[name] >= opening - 1 and (is_forked or path.shape(name) == result)

        inside: set[str] = set()
        for at in range(path.layers[chain.first], near):
            outside = [name for name in path.reads[at] if name not in inside]
            if at == path.layers[chain.first] or len(outside) < len(path.reads[at]):
                inside.update(path.nodes[at].outputs)
                if at >= cuts[1] and path.is_sum(at) and any(map(is_shortcut, outside)):
                    return True
        return False

    def _residual_blocks(self) -> Iterator[_Chain]:
        """Each residual block of convolutions, as a chain of one."""
        path = self.path
        for at in filter(path.is_sum, range(len(path.nodes))):
            source = min(path.reads[at], key=path.made_at.__getitem__)
            start = path.made_at[source] + 1
            first, past = path.layers_up_to[start - 1], path.layers_up_to[at]
            is_short = 1 < past - first <= _LONGEST_SINGLE
            if is_short and sum(path.kernel(n) is not None for n in range(start, at)) > 1:
                is_branch = any(start <= reader < at for reader in path.read_at[source])
                if is_branch and not path.leaving(start, at, at + 1):
                    yield _Chain(first, past - first, [start, at + 1])

    def _take_single(self, chain: _Chain) -> None:
        """A lone block is a stage if a like block that changes the shape comes first."""
        path, (start, end) = self.path, chain.cuts
        if any(self.taken[chain.layers.start : chain.layers.stop]):
            return
        if (lead := first_block(path, start, end, self.taken)) is not None:
            before = {path.shape(name) for name in path.entering(lead, start)}
            if before and path.shape(path.nodes[end - 1].outputs[0]) not in before:
                self.take(chain, grows=False)

    def _with_alternating_blocks(self, chain: _Chain) -> list[int]:
        """The cuts, where a period holds several blocks that differ in one part.

        Local attention, MLP, global attention, MLP is two blocks: every second part is the same.
        """
        path, first = self.path, chain.first
        modules = [path.module(*span) for span in pairwise(chain.cuts[:3])]
        if min(map(len, modules)) > len(common_scope(modules)):  # its author made it one block
            return chain.cuts
        cutter = _Cutter(path, chain.layers, chain.period, grows=False)
        middle = first + chain.period  # the first block may lack what the later ones carry
        severed = cutter.narrowest(middle)
        starts = [n for n in range(chain.period) if cutter.narrowest(middle + n) == severed]
        spans = [range(first + a, first + b) for a, b in pairwise((*starts, chain.period))]
        parts = [[path.likeness(layer, grows=False) for layer in span] for span in spans]
        products = [sum(path.is_product(path.layers[layer]) for layer in span) for span in spans]
        for size in range(2, len(parts) // 2 + 1):
            common = (n for n in range(size) if all(part == parts[n] for part in parts[n::size]))
            if len(parts) % size == 0 and any(products[n] > 1 for n in common):
                gaps = [gap + n for gap in chain.layers[:: chain.period] for n in starts[::size]]
                cuts = cutter.cuts([*gaps, chain.layers.stop])
                if len({path.shape(path.nodes[cut - 1].outputs[0]) for cut in cuts[1:-1]}) == 1:
                    return cuts
        return chain.cuts


def _is_a_fixed_pair(path: MainPath, stage: Stage) -> bool:
    """Two blocks are weak evidence. Modules with names of their own, as conv1 and conv2, are no
    list that has a length, and two lone layers before the last of their list are a head.
    """
    if len(stage.cuts) != 3 or stage.lead is not None:
        return False
    start, second, end = stage.cuts
    modules = path.module(start, second), path.module(second, end)
    parent = common_scope(modules)
    if not all(len(module) > len(parent) for module in modules):
        return False
    later = (at for at in range(end, len(path.nodes)) if path.is_product(at))
    siblings = list(takewhile(lambda at: path.nodes[at].scope[: len(parent)] == parent, later))
    is_head = len(path.products(start, end)) == 2 and len(siblings) == 1
    is_plain = not any(map(path.is_sum, range(start, end)))
    return (is_head and is_plain) or not any(module[len(parent)].isdigit() for module in modules)


def find_stages(path: MainPath, is_excluded: Callable[[Node], bool]) -> list[Stage]:
    """In the order of the graph."""
    finder = _Finder(path, is_excluded)
    finder.take_repeats(grows=False)
    finder.take_repeats(grows=True)
    stages = sorted(finder.stages, key=lambda stage: stage.cuts)
    for stage, following in pairwise(stages):
        following.cuts[0] = max(stage.cuts[-1], following.cuts[0])
    return stages
