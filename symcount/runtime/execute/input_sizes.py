"""Input sizes that meet a model's conditions, and what its interface expects of them."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from symcount.dims import Condition, Constraints, symbol, symbol_name
from symcount.graph import SymbolInfo
from symcount.runtime.execute.interface import Interface

Point = dict[str, int]


class SampleSizes(NamedTuple):
    """The sizes aimed at in one run. Symbols of one role take a pair's two sizes in turn."""

    batch: tuple[int, int]
    resolution: tuple[int, int]
    sequence: tuple[int, int]
    past: int = 0  # the positions in a cache
    new: int | None = None  # the tokens beside a cache that is not empty

    def sizes(self, symbols: Mapping[str, SymbolInfo]) -> Point:
        seen: dict[str, int] = {}
        chosen = {}
        for name, info in symbols.items():
            position = seen[info.role] = seen.get(info.role, -1) + 1
            pair = {"batch": self.batch, "resolution": self.resolution}.get(info.role)
            chosen[name] = (pair or self.sequence)[position % 2]
        return chosen

    def enlarged(self, sequence: int, resolution: int) -> "SampleSizes":
        return self._replace(
            resolution=(resolution * self.resolution[0], resolution * self.resolution[1]),
            sequence=(sequence * self.sequence[0], sequence * self.sequence[1]),
        )


# For a decoder: a prompt, then one token beside a cache, then several. Some attention kernels take
# several only in a batch of one.
TARGETS = (
    SampleSizes((2, 3), (37, 50), (7, 5)),
    SampleSizes((1, 2), (64, 33), (4, 9), past=6, new=3),
    SampleSizes((3, 1), (45, 96), (10, 3), past=9, new=1),
)


def find_point(
    targets: Mapping[str, int], conditions: Constraints, fixed: Mapping[str, int]
) -> Point | None:
    """Sizes near the targets. One below its symbol's least size counts from there."""
    least = {name: conditions.allowed(name).start for name in targets}
    aims = {name: n if n >= least[name] else n + least[name] - 1 for name, n in targets.items()}
    found = conditions.nearest(aims, fixed)
    return None if found is None else {**fixed, **found}


def _conventions(interface: Interface) -> Iterator[Condition]:
    """What the caller of a transformer keeps to, though its shapes may not demand it."""
    shapes, main = interface.shapes, interface.main
    past = symbol(interface.past[0], least=0) if interface.past else 0
    is_unbounded = bool(interface.past) or not interface.caches
    for stream in interface.streams:
        batch, length = shapes[stream.tokens][:2]
        if stream.mask and (stream != main or is_unbounded):
            yield Condition(shapes[stream.mask][0], "=", batch)
            yield Condition(shapes[stream.mask][1], "=", length + (past if stream == main else 0))
    for cache in interface.caches.values():
        if cache.window and cache.length and main:
            yield Condition(cache.length, "≥", cache.window)
            yield Condition(cache.length, "≥", cache.window + interface.length(main) - 1)


def point_for(
    target: SampleSizes,
    interface: Interface,
    axes: Mapping[str, SymbolInfo],
    conditions: Constraints,
    fixed: Mapping[str, int],
) -> Point | None:
    """Valid sizes near a target: those that keep the conventions, if there are any."""
    aims, usual = target.sizes(axes), {}
    if interface.has_cache and interface.main:
        past = target.past or (5 if interface.needs_past else 0)
        usual = dict.fromkeys(interface.past, past)
        if past and (new := symbol_name(interface.length(interface.main))):
            is_stepwise = interface.switch or interface.needs_past
            usual[new] = 1 if is_stepwise or not target.new else target.new
    expected = conditions.plus(c for c in _conventions(interface) if c.symbols)
    choices = ((expected, {**usual, **fixed}), (expected, fixed), (conditions, fixed))
    points = (find_point(aims, *choice) for choice in choices)
    return next((point for point in points if point is not None), None)
