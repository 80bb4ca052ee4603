"""Finding the stages of a network: chains of identical blocks.

The layers, in order, are a sequence in which a stage is a stretch that repeats. Each such stretch,
longest first, is cut into blocks where the fewest tensors cross, and then split wherever the blocks
are not connected alike. Module names only ever split a chain; they never make one.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import pairwise, takewhile
from typing import NamedTuple

from symcount.graph import Node
from symcount.lift.depth.chains import ChainFinder
from symcount.lift.depth.cuts import Chain, with_alternating_blocks
from symcount.lift.depth.main_path import MainPath, common_scope
from symcount.lift.depth.odd_blocks import first_block
from symcount.lift.depth.periods import Stretch, repeating_stretches

_LONGEST_SINGLE = 48  # layers in a block that is not repeated


class Stage(NamedTuple):
    cuts: list[int]  # where each block starts on the main path, and where the last one ends
    lead: int | None  # where a first block starts that differs by its stride or shortcut
    grows: bool


class _Finder:
    def __init__(self, path: MainPath, is_excluded: Callable[[Node], bool]) -> None:
        self.path = path
        self.taken = [is_excluded(path.nodes[at]) or path.is_head(at) for at in path.layers]
        self.stages: list[Stage] = []
        self.chains = ChainFinder(path, self.taken)

    def take(self, chain: Chain, grows: bool) -> None:
        path, (start, second, *_) = self.path, chain.cuts
        lead = None if grows else first_block(path, start, second, self.taken)
        cuts = chain.cuts if grows or chain.blocks < 2 else with_alternating_blocks(path, chain)
        if not _is_a_fixed_pair(path, stage := Stage(cuts, lead, grows)):
            self.stages.append(stage)
        first = chain.first if lead is None else bisect_left(path.layers, lead)
        self.taken[first : chain.layers.stop] = [True] * (chain.layers.stop - first)

    def take_repeats(self, grows: bool) -> None:
        likeness = [self.path.likeness(layer, grows) for layer in range(len(self.taken))]
        found: list[Stretch | Chain] = [*repeating_stretches(likeness)]
        found += () if grows else self._residual_blocks()
        for stretch in sorted(found, key=lambda one: (-len(one.layers), one.period)):
            if isinstance(stretch, Chain):
                self._take_single(stretch)
            elif self.taken[stretch.start : stretch.end].count(False) >= 2 * stretch.period:
                for chain in self.chains.best_chains(stretch, grows):
                    self.take(chain, grows)

    def _residual_blocks(self) -> Iterator[Chain]:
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
                    yield Chain(first, past - first, [start, at + 1])

    def _take_single(self, chain: Chain) -> None:
        """A lone block is a stage if a like one with a stride or a projection comes first."""
        path, (start, end) = self.path, chain.cuts
        if any(self.taken[chain.layers.start : chain.layers.stop]):
            return
        if (lead := first_block(path, start, end, self.taken)) is not None:
            before = {path.shape(name) for name in path.entering(lead, start)}
            resizes = before and path.shape(path.nodes[end - 1].outputs[0]) not in before
            has_shortcut = len(path.products(lead, start)) > len(path.products(start, end))
            if resizes or has_shortcut:
                self.take(chain, grows=False)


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


def find_stages(
    path: MainPath, is_excluded: Callable[[Node], bool]
) -> tuple[list[Stage], list[range]]:
    """The stages in the order of the graph, and the blocks that only their skips keep apart."""
    finder = _Finder(path, is_excluded)
    finder.take_repeats(grows=False)
    finder.take_repeats(grows=True)
    stages = sorted(finder.stages, key=lambda stage: stage.cuts)
    for stage, following in pairwise(stages):
        following.cuts[0] = max(stage.cuts[-1], following.cuts[0])
    tapped = []
    for chain in finder.chains.tapped:
        if chain.period > 1 and not any(finder.taken[layer] for layer in chain.layers):
            finder.taken[chain.layers.start : chain.layers.stop] = [True] * len(chain.layers)
            tapped.append(range(chain.cuts[0], chain.cuts[-1]))
    return stages, tapped
