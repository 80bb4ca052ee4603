"""Loop, and how often it runs: by its trip count, by a test of its counter, or as the data says."""

from functools import reduce

from symcount.dims import (
    Dim,
    ceil_div,
    data_size,
    larger_of,
    proves_at_least,
    require_at_least,
    smaller_of,
)
from symcount.dims.substitution import coefficients
from symcount.graph import Tensor
from symcount.infer.loop_body import Iteration
from symcount.infer.predicates import Predicate, predicates_of, scalar
from symcount.infer.state import Scope, State
from symcount.infer.trace import Region, Step, Value
from symcount.ops.common.scalars import HUGE

_TRUE = Tensor((), "bool", (1,))


def _runs_allowed(test: Predicate, index: str) -> Dim | None:
    """How many runs there are up to the first that fails a test; `HUGE` if none ever does."""
    line = coefficients(test.margin, index)
    if line is None or not set(line) <= {0, 1} or test.holds == "zero":
        return None
    start, slope = line.get(0, 0), line.get(1, 0)
    if test.holds == "nonzero" and slope == 1:
        start, slope = -start, -1
    if isinstance(slope, int) and slope < 0 and (test.holds == "positive" or slope == -1):
        return larger_of(ceil_div(start, -slope), 0) + 1
    if proves_at_least(slope, 0) and proves_at_least(start, 1):
        return HUGE
    return 1 if start == 0 or proves_at_least(0, start) else None


def _trip_count(iteration: Iteration, most: Dim | None, again: Value) -> Dim:
    step = iteration.step
    starts = predicates_of(step.inputs[1]) if step.inputs[1] else []
    if starts and any(proves_at_least(0, t.margin) for t in starts if t.holds == "positive"):
        return 0
    tests = predicates_of(again)
    limits = [_runs_allowed(test, iteration.index) for test in tests or ()]
    known = [limit for limit in (most, *limits) if limit is not None and limit != HUGE]
    if starts is None or tests is None or None in limits or not known:
        at_most = "" if most is None else f", at most {most}"
        return data_size("trips", f"runs of the loop {step.node.name}{at_most}")
    for test in starts:
        if test.holds == "positive":
            require_at_least(test.margin, 1, lambda: "the loop never starts")
    return reduce(smaller_of, known)


def loop(state: State, step: Step, scope: Scope) -> list[Value]:
    step.inputs += [None] * (2 - len(step.inputs))
    counter, condition, *_ = step.node.attrs["body"].inputs
    most = scalar(step.inputs[0])
    if most is None and step.inputs[0]:
        most = data_size("trips", f"the maximum iterations of the loop {step.node.name}")
    most = None if most is None or (isinstance(most, int) and most >= HUGE) else larger_of(most, 0)

    def arguments(run: Dim, region: Region, carried: list[Value]) -> list[Value]:
        number = Value(counter, Tensor((), "int64", (run,)), region, step)
        return [number, Value(condition, _TRUE, region, step), *carried]

    iteration = Iteration(state, step, scope, step.inputs[2:], arguments)
    return iteration.outputs(most, lambda results: _trip_count(iteration, most, results[0]))
