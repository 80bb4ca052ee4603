"""The most activation memory in use at once, when a tensor is freed after its last reader."""

from collections.abc import Callable, Iterable, Iterator

from symcount.dims import Dim, Expr, maximum, minimum, prod, ratio, substitute, symbols_of, total
from symcount.dims.expr import terms_of
from symcount.graph.dtypes import is_integer
from symcount.infer.queries import regions_around, tensor_of
from symcount.infer.trace import Region, Value
from symcount.metrics.kv_cache import cache_tensors, find_decoder
from symcount.metrics.workload import Flow, Share, Work
from symcount.structure.dataflow import downstream, ever_runs


def _covers(larger: Dim, smaller: Dim) -> bool:
    """Whether each coefficient is at least as large."""
    above, below = terms_of(larger), terms_of(smaller)
    return all(above.get(term, 0) >= below.get(term, 0) for term in (*below, *above))


def _undominated(sizes: Iterable[Dim]) -> list[Dim]:
    distinct = dict.fromkeys(sizes)
    kept: list[Dim] = [max((size for size in distinct if isinstance(size, int)), default=0)]
    for size in distinct:
        if isinstance(size, Expr) and not any(_covers(old, size) for old in kept):
            kept = [*(old for old in kept if not _covers(size, old)), size]
    return kept


def greatest(sizes: Iterable[Dim]) -> Dim:
    """The maximum of many sizes. Comparing coefficients first spares most of the proofs."""
    return maximum(*_undominated(sizes))


def in_extreme_blocks(size: Dim, region: Region | None) -> list[Dim]:
    """A size in the first and the last block, between which it only grows or shrinks."""
    sizes = [size]
    for around in regions_around(region):
        if around.index in symbols_of(*sizes):
            ends = (around.phase, around.times - 1)
            sizes = [substitute(each, {around.index: end}) for each in sizes for end in ends]
    return sizes


class _Timeline:
    """When each tensor is made and freed, by position in the running order."""

    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.first: dict[int, int] = {}  # by the `id` of a region
        self.last: dict[int, int] = {}
        self.made: dict[Value, int] = {}
        self.freed: dict[Value, int] = {}
        for position, work in enumerate(flow.work):
            for region in regions_around(work.step.region):
                self.first.setdefault(id(region), position)
                self.last[id(region)] = position
        for position, work in enumerate(flow.work):
            self._visit(work, position)
        for key, body in flow.links.bodies.items():
            for value in body.outputs.values():
                self._use(value, self.last.get(key, 0))
        for value in flow.ledger.trace.outputs.values():
            self._use(value, len(flow.work) - 1)

    def _visit(self, work: Work, position: int) -> None:
        bodies = self.flow.links.nested.get(work.step, ())
        starts = [self.first[id(b.region)] for b in bodies if id(b.region) in self.first]
        # A body's own inputs take over from those of its node, which end before it starts.
        until = min(starts) - 1 if starts else position
        for value in work.inputs:
            self._use(value, self._needed_until(value, work, until))
        for value in work.outputs:
            if self.flow.base(value) is value:
                self.made[value] = position
                self._use(value, position)

    def _needed_until(self, value: Value, reader: Work, position: int) -> int:
        """Every block reads a tensor from outside again, so it outlives them all."""
        for region in regions_around(reader.step.region):
            if region is value.region:
                break
            position = max(position, self.last[id(region)])
        return position

    def _use(self, value: Value, position: int) -> None:
        base = self.flow.base(value)
        if self.flow.is_data(base):
            self.made.setdefault(base, self.first.get(id(base.region), 0))
            self.freed[base] = max(position, self.freed.get(base, position))


def _scores(flow: Flow, work: Work) -> Dim:
    """Eager attention holds its scores, a float32 copy of narrower ones, and the softmax."""
    if work.attention is None or not flow.is_eager(work.attention):
        return 0
    own = flow.setup.bytes(tensor_of(work.outputs[0]), 1)
    assert isinstance(own, int)
    return work.attention.trait.scores * (own + 2 * 4 if own < 4 else 2 * own)


def _in_use(flow: Flow, part_of: Callable[[Value], Dim]) -> Iterator[tuple[Region | None, Dim]]:
    timeline = _Timeline(flow)
    cache = cache_tensors(flow)
    changes: dict[int, list[Dim]] = {}
    for value, freed in timeline.freed.items():
        if value not in cache and freed >= timeline.made[value]:
            size = flow.bytes(value) * part_of(value)
            changes.setdefault(timeline.made[value], []).append(size)
            changes.setdefault(freed + 1, []).append(-size)
    live: Dim = 0
    for position, work in enumerate(flow.work):
        live = total((live, *changes.get(position, ())))
        if ever_runs(work.step.region):
            yield work.step.region, live + _scores(flow, work) * part_of(work.outputs[0])


def _runs(region: Region | None) -> Dim:
    """1 if the block is there, and 0 at a depth that leaves it out."""
    blocks = (around for around in regions_around(region) if around.counter)
    return prod(minimum(maximum(around.times - around.phase, 0), 1) for around in blocks)


def _peak(flow: Flow, part_of: Callable[[Value], Dim]) -> Dim:
    by_region: dict[Region | None, dict[Dim, None]] = {}
    for region, size in _in_use(flow, part_of):
        by_region.setdefault(region, {})[size] = None
    by_runs: dict[Dim, list[Dim]] = {1: []}
    for region, sizes in by_region.items():
        ends = (end for size in _undominated(sizes) for end in in_extreme_blocks(size, region))
        by_runs.setdefault(_runs(region), []).extend(ends)
    always = _undominated(by_runs.pop(1))
    sometimes = (
        runs * size
        for runs, sizes in by_runs.items()
        for size in _undominated(sizes)
        if not any(_covers(sure, size) for sure in always)
    )
    return maximum(*always, *sometimes)


def peak(flow: Flow) -> Dim:
    if flow.peak is None:
        flow.peak = _peak(flow, lambda value: 1)
    return flow.peak


def prefills_in_chunks(flow: Flow) -> bool:
    """Whether it is a decoder that takes tokens."""
    decoder = find_decoder(flow)
    return bool(decoder and decoder.inputs and is_integer(tensor_of(decoder.inputs[0]).dtype))


def peak_in_chunks(flow: Flow, chunk: int) -> Dim:
    """For a server that prefills `chunk` tokens at a time, and keeps each last token's logits."""
    decoder = find_decoder(flow)
    assert decoder is not None
    tokens = tensor_of(decoder.inputs[0]).size
    in_chunk = ratio(minimum(tokens, chunk), tokens)
    logits = set(downstream(flow.head.outputs)) if flow.head else set()

    def part_of(value: Value) -> Dim:
        if value in logits:
            return ratio(
                prod(tensor_of(decoder.inputs[0]).shape[:1]), prod(tensor_of(value).shape[:-1])
            )
        return in_chunk if value in decoder.tensors else 1

    return _peak(flow, part_of)


def peak_activations(flow: Flow) -> Iterator[Share]:
    yield Share(None, peak(flow))
