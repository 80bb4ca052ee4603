"""Blocks that belong to a stage though they differ, as the first does by its stride or shortcut."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from symcount.lift.depth.main_path import MainPath, common_scope

_MOST_SHORTCUT_LAYERS = 2


def _longest_path(path: MainPath, start: int, end: int) -> int:
    """The most products that features pass through among these nodes."""
    passed: dict[str, int] = {}
    for at in range(start, end):
        before = max((passed.get(name, 0) for name in path.reads[at]), default=0)
        passed.update(dict.fromkeys(path.nodes[at].outputs, before + path.is_product(at)))
    return max(passed.values(), default=0)


def _resembles(path: MainPath, lead: list[int], block: list[int]) -> bool:
    """Whether the products of `lead` give some of the same shapes, mostly at the same resolution.

    One that downsamples only at its end closes the stage before.
    """

    def resolutions(products: list[int]) -> list[object]:
        outputs = (path.nodes[at].outputs[0] for at in products if path.kernel(at) is not None)
        return [(path.shape(name) or ())[2:] for name in outputs]

    wanted, found = set(resolutions(block)), resolutions(lead)
    return (
        len(lead) - len(block) <= _MOST_SHORTCUT_LAYERS
        and not set(map(path.summary, lead)).isdisjoint(map(path.summary, block))
        and 2 * sum(size in wanted for size in found) >= len(found)
    )


def first_block(path: MainPath, start: int, end: int, taken: Sequence[bool]) -> int | None:
    """Where such a block starts, if one comes right before the block from `start` to `end`."""

    def kind(at: int) -> object:
        return path.summary(at, with_shape=False), path.kernel(at)

    block, inputs = path.products(start, end), len(path.entering(start, end))
    first = path.layers_up_to[start - 1] if start else 0
    period = path.layers_up_to[end - 1] - first
    for layer in reversed(range(max(first - 3 * period - 1, 0), first)):
        if taken[layer]:
            break
        lead = path.products(path.layers[layer], start)
        kinds = map(kind, lead)
        if not all(kind(at) in kinds for at in block):  # in the same order
            continue
        cut = min(reversed(path.gap(layer)), key=lambda cut: len(path.entering(cut, start)))
        if len(path.entering(cut, start)) <= max(inputs, 1):
            own = [path.likeness(n, grows=False) for n in range(first, first + period)]
            before = [path.likeness(n, grows=False) for n in range(max(first - period, 0), first)]
            is_copy = before == own  # and so was kept out of the chain for a reason
            is_deeper = _longest_path(path, cut, start) > _longest_path(path, start, end)
            return cut if _resembles(path, lead, block) and not is_copy and not is_deeper else None
    return None


class Listed(NamedTuple):
    """A list of modules that are all of a kind, and how many lie before and after a chain."""

    scope: tuple[str, ...]
    before: int
    after: int
    step: int = 1  # modules in one block of the chain, as where every second one has a gate


def listed_blocks(path: MainPath, starts: Sequence[int], end: int) -> Listed | None:
    """The list that holds the blocks which start at these cuts, and few others.

    A U-Net's last block reads a narrower skip, and its author counts it all the same.
    """
    blocks = [path.products(*span) for span in pairwise((*starts, end)[:3])]
    by_first = _listed(path, [products[0] for products in blocks], len(starts))
    if by_first and by_first.step > 1:
        return by_first
    # A block may open with a layer of another module, so the one in its middle says more.
    return _listed(path, [own[(len(own) - 1) // 2] for own in blocks], len(starts)) or by_first


def _listed(path: MainPath, layers: Sequence[int], blocks: int) -> Listed | None:
    """`layers` has one of the first block's and one of the second's."""
    scopes = [path.nodes[at].scope for at in layers]
    parent = common_scope(scopes)
    level = len(parent)
    if len(scopes) < 2 or not all(len(s) > level and s[level].isdigit() for s in scopes):
        return None
    parts: dict[int, set[tuple[str, ...]]] = {}
    # Also those beside the main path: a first block may work on learned queries alone.
    for scope in (n.scope for n in path.folded.graph.nodes if n.outputs[0] in path.folded.macs):
        if scope[:level] == parent and len(scope) > level and scope[level].isdigit():
            parts.setdefault(int(scope[level]), set()).add(scope[level + 1 :])
    first, second = (int(scope[level]) for scope in scopes)
    usual = parts[second]
    are_alike = all(3 * len(own & usual) >= 2 * len(own | usual) for own in parts.values())
    step = second - first
    before, after = first - min(parts), max(parts) + 1 - first - step * blocks
    is_whole = step > 0 and len(parts) == max(parts) + 1 - min(parts)
    is_one_stage = is_whole and min(before, after) >= 0 and before + after <= step + 1
    if not (is_one_stage and are_alike and len(usual) > 1):
        return None
    return Listed(parent, before, after, step)
