"""A Reshape's target, rewritten in the sizes of its input.

The axes on both sides cut one run of elements. Walking along it, each output axis takes whole
input axes, or splits one. Numbers are compared only by their place in that run, never by value
alone, so a head size that happens to equal the sequence length misleads nothing.
"""

from collections import deque
from collections.abc import Iterable

from symcount.dims import Dim, is_whole, prod, quotient, ratio
from symcount.graph import Shape
from symcount.lift.unknowns import Kind, Solver


def _whole_quotient(dividend: Dim, divisor: Dim) -> Dim | None:
    result = quotient(dividend, divisor)
    return result if result is not None and is_whole(result) else None


def _split(solver: Solver, size: Dim, outer: Dim, inner: Dim) -> tuple[Dim, Dim]:
    if not solver.free(size):
        return outer, inner
    inner = solver.fresh(inner, Kind.FACTOR)
    if solver.free(size, kinds=[Kind.INPUT]):  # windows and patches stay; their number grows
        outer = ratio(size, inner)
    else:
        outer = solver.fresh(outer, Kind.FACTOR)
        solver.equal(size, outer * inner, "an axis and its factors")
    solver.remember_factors((outer, inner))
    return outer, inner


def _regrouped(solver: Solver, source: Shape, target: Shape) -> list[list[Dim]] | None:
    """The factors of each target axis, or `None` if the two shapes cannot be lined up."""
    waiting = deque(f for size in source for f in solver.factors(size) if f != 1)
    groups: list[list[Dim]] = []
    for axis, wanted in enumerate(target):
        group: list[Dim] = []
        is_before_features = axis == len(target) - 2
        while waiting:
            size = waiting.popleft()
            exported = solver.exported(size)
            if wanted == 1:
                # A static batch of 1 takes a free axis; else it joins the next, but not features.
                is_next_free = bool(group) and target[axis + 1 : axis + 2] == (1,)
                if exported != 1 or is_next_free or (group and not is_before_features):
                    waiting.appendleft(size)
                    break
                group.append(size)
            elif (rest := _whole_quotient(wanted, exported)) is not None:
                group.append(size)
                wanted = rest
            elif (inner := _whole_quotient(exported, wanted)) is not None:
                outer, inner = _split(solver, size, wanted, inner)
                group.append(outer)
                waiting.appendleft(inner)
                wanted = 1
            elif waiting:
                waiting.appendleft(size * waiting.popleft())
            else:
                return None
        if wanted != 1:
            return None
        groups.append(group)
    if any(solver.exported(size) != 1 for size in waiting) or (waiting and not groups):
        return None
    return [*groups[:-1], [*groups[-1], *waiting]] if groups else []


def _matched_at_the_ends(solver: Solver, source: Shape, target: Shape) -> Shape:
    """For a target that fits only under a condition: keep the axes that plainly stay."""

    def same(pairs: Iterable[tuple[Dim, Dim]]) -> list[Dim]:
        kept = []
        for size, wanted in pairs:
            if solver.exported(size) != wanted:
                break
            kept.append(size)
        return kept

    front = same(zip(source, target, strict=False))
    source, target = source[len(front) :], target[len(front) :]
    back = same(zip(source[::-1], target[::-1], strict=False))[::-1]
    source, target = source[: len(source) - len(back)], target[: len(target) - len(back)]
    # What is left of the widths goes to the axis that holds the most of them.
    growth = quotient(prod(source), solver.exported(prod(source))) or 1
    numbers = [size if isinstance(size, int) else 0 for size in target]
    widest = numbers.index(max(numbers)) if numbers else None
    middle = (size * growth if axis == widest else size for axis, size in enumerate(target))
    return (*front, *middle, *back)


def lifted_target(solver: Solver, source: Shape, target: Shape) -> Shape:
    """`target`, the exported shape of a Reshape's output, in the unknowns of `source`."""
    if not solver.free(*source) or 0 in target:
        return target
    groups = _regrouped(solver, source, target)
    if groups is None:
        return _matched_at_the_ends(solver, source, target)
    for group in groups:
        solver.remember_factors(group)
    return tuple(solver.resolve(prod(group)) for group in groups)
