"""If. Both branches hold parameters; MACs are of the one that runs, or the more expensive."""

from collections.abc import Sequence
from typing import NamedTuple

from symcount.dims import (
    Dim,
    data_size,
    larger_of,
    prod,
    proves_at_least,
    require_at_least,
    symbols_of,
    total,
)
from symcount.dims.conditions import is_rising
from symcount.errors import SizeError
from symcount.graph import Tensor
from symcount.infer.predicates import Predicate, predicates_of
from symcount.infer.state import Scope, State
from symcount.infer.trace import Region, Step, Value, indices_of, over_runs
from symcount.ops import Outcome
from symcount.ops.common.scalars import at_small_sizes, from_data, step_function
from symcount.ops.sequences import ABSENT

_BRANCHES = ("then_branch", "else_branch")


class _Branch(NamedTuple):
    region: Region
    results: list[Value]
    macs: Dim
    error: SizeError | None  # why it cannot run at these sizes


def _interpret(state: State, step: Step, scope: Scope, name: str, *, may_run: bool) -> _Branch:
    region, first = Region(scope.region, step.node, int(may_run)), len(state.steps)
    with state.tolerating(aside=not may_run) as errors:
        results = state.interpret_nested(step.node.attrs[name], [], scope, region)
    steps = (inner for inner in state.steps[first:] if inner.outcome)
    macs = total(over_runs(s.outcome.macs, s.region, scope.region) for s in steps if s.outcome)
    return _Branch(region, results, macs, errors[0] if errors else None)


def _truth(test: Predicate, region: Region | None) -> Dim:
    """1 or 0 as a formula. An open size is taken to differ from the one that is asked about."""
    if test.holds == "positive":
        return step_function(test.margin)
    if test.margin == 0:
        return int(test.holds == "zero")
    for margin in (test.margin, -test.margin):
        is_open_size = is_rising(margin) and symbols_of(margin).isdisjoint(indices_of(region))
        if is_open_size and proves_at_least(margin, 0):
            require_at_least(margin, 1, lambda: "the branch depends on a size")
            return int(test.holds == "nonzero")
    differs = step_function(larger_of(test.margin, -test.margin))
    return differs if test.holds == "nonzero" else 1 - differs


def _either(step: Step, name: str, results: Sequence[Value], truth: Dim | None) -> Tensor | None:
    """The tensor that is one of two results. A size on which they differ follows `truth`."""
    present = [value.tensor for value in results if value.tensor != ABSENT] or [ABSENT]
    first, second = present[0], present[-1]
    if first is None or second is None or first == second:
        return first and second
    if first.rank != second.rank:
        step.problem = "its branches give different ranks; set the sizes that choose between them"
        return None

    def size(axis: int, a: Dim, b: Dim) -> Dim:
        if a == b:
            return a
        if truth is not None:
            return b + truth * (a - b)
        if 0 in (a, b) and from_data(a, b):  # a shortcut for when nothing was selected
            return a + b
        return data_size(f"{name}_{axis}", f"axis {axis} of {name}, from either branch")

    sizes = enumerate(zip(first.shape, second.shape, strict=True))
    shape = tuple(size(axis, a, b) for axis, (a, b) in sizes)
    return Tensor(shape, first.dtype, items=None if first.items is None else ())


def _count_the_more_expensive(state: State, step: Step, then: _Branch, otherwise: _Branch) -> None:
    cheaper, costlier = sorted((otherwise, then), key=lambda branch: at_small_sizes(branch.macs))
    cheaper.region.times = 0
    step.outcome = Outcome((), larger_of(costlier.macs, cheaper.macs) - costlier.macs)
    if costlier.macs != 0:
        state.notes.append(
            f"{step.node.name} (If) depends on data: its then branch costs {then.macs:,} MACs and "
            f"its else branch {otherwise.macs:,}. The totals have the more expensive."
        )


def if_(state: State, step: Step, scope: Scope) -> list[Value]:
    tests = predicates_of(step.inputs[0])
    deciding = symbols_of(*(test.margin for test in tests or ())) & state.facts.data_sizes.keys()
    state.deciding |= deciding
    truth = prod(_truth(test, scope.region) for test in tests) if tests and not deciding else None
    branches = [
        _interpret(state, step, scope, name, may_run=truth != never)
        for never, name in enumerate(_BRANCHES)
    ]
    step.outcome = Outcome(())
    possible = [branch for branch in branches if branch.region.times]
    running = [branch for branch in possible if not branch.error]
    if not running:
        raise possible[0].error or AssertionError
    if len(running) == 1:
        for branch in branches:
            branch.region.times = int(branch is running[0])
        if len(possible) == 2:
            error = next(branch.error for branch in possible if branch.error)
            state.notes.append(f"One branch of {step.node.name} (If) cannot run: {error}.")
            if truth is not None:
                taken = truth if running[0] is branches[0] else 1 - truth
                require_at_least(taken, 1, lambda: str(error))
    elif truth is None:
        _count_the_more_expensive(state, step, *branches)
    else:
        branches[0].region.times, branches[1].region.times = truth, 1 - truth
    outputs = []
    for position, name in enumerate(step.node.outputs):
        tensor = _either(step, name, [branch.results[position] for branch in running], truth)
        sources = [branch.results[position] for branch in branches]
        outputs.append(Value(name, tensor, scope.region, step, sources=sources))
    return outputs
