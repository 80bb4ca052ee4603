"""Operators that reduce or scan along axes."""

import operator
from collections.abc import Callable, Collection
from functools import reduce
from itertools import accumulate, product
from typing import Any

from symcount.dims import Dim, require_at_least
from symcount.graph import Scalar, Shape, Tensor
from symcount.graph.roles import Role
from symcount.ops.common import scalars
from symcount.ops.common.elements import select, small_shape
from symcount.ops.common.shapes import axes_in, axis_in, only, require_sizes, with_size
from symcount.ops.registry import Result, rule
from symcount.ops.traits import Reduction, Softmax


def reduced(shape: Shape, axes: Collection[int], keepdims: int) -> Shape:
    if keepdims:
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def _reduced_elements(
    x: Tensor, axes: Collection[int], step: Callable[..., Any]
) -> tuple[Scalar, ...] | None:
    if x.value and len(axes) == x.rank:
        return (reduce(step, x.value),)
    if (shape := small_shape(x.shape)) is None:
        return None
    kept = [axis for axis in range(x.rank) if axis not in axes]
    places = product(*(range(shape[axis]) for axis in kept))
    groups = (select(x, (), {a: [n] for a, n in zip(kept, at, strict=True)}) for at in places)
    return tuple(reduce(step, group.value or ()) for group in groups)


def _register(op: str, step: Callable[..., Scalar | None] | None = None) -> None:
    function = op.removeprefix("Reduce").lower()

    @rule(op, operands={1: "axes"}, trait=Reduction(function))
    def reduction(
        x: Tensor, *, axes: Shape = (), keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Result:
        chosen = axes_in(x.rank, axes or (() if noop_with_empty_axes else range(x.rank)))
        result = Tensor(reduced(x.shape, chosen, keepdims), x.dtype)
        # A sum or a maximum of data gets one name of its own, whatever the batch.
        if step and x.value and not (function in ("max", "sum") and scalars.from_data(*x.value)):
            result = result._replace(value=_reduced_elements(x, chosen, step))
        return Result(result, trait=Reduction(function, tuple(chosen)))


_register("ReduceSum", scalars.on_either(operator.add, operator.add))
_register("ReduceProd", scalars.on_either(operator.mul, operator.mul))
_register("ReduceMax", scalars.larger)
_register("ReduceMin", scalars.smaller)
for _function in ("Mean", "L1", "L2", "LogSum", "LogSumExp", "SumSquare"):
    _register(f"Reduce{_function}")


@rule("ArgMax", trait=Reduction("argmax"))
def arg_max(x: Tensor, *, axis: int = 0, keepdims: int = 1) -> Result:
    axes = (axis_in(x.rank, axis),)
    indices = Tensor(reduced(x.shape, axes, keepdims), "int64")
    return Result(indices, trait=Reduction("argmax", axes))


@rule("ArgMin", trait=Reduction("argmin"))
def arg_min(x: Tensor, *, axis: int = 0, keepdims: int = 1) -> Result:
    return arg_max(x, axis=axis, keepdims=keepdims).changed(function="argmin")


@rule("TopK", operands={1: "k"}, trait=Reduction("topk"))
def top_k(x: Tensor, *, k: Dim | Shape, axis: int = -1) -> Result:
    axis, kept = axis_in(x.rank, axis), only(k)
    require_sizes([kept], "k")
    require_at_least(x.shape[axis], kept, lambda: f"cannot take {kept} of {x.shape[axis]}")
    shape = with_size(x.shape, axis, kept)
    return Result(shape, Tensor(shape, "int64"), trait=Reduction("topk", (axis,)))


@rule("Softmax", trait=Softmax())
@rule("LogSoftmax", trait=Softmax(log=True))
@rule("Hardmax", trait=Reduction("hardmax"))
def softmax(x: Tensor) -> Result:
    return Result(x.shape)


@rule("CumProd", others={1: Role.CONSTANT}, trait=Reduction("cumprod"))
def cumulative(x: Tensor, axis: Tensor) -> Result:
    return Result(x.shape)


@rule("CumSum", others={1: Role.CONSTANT}, trait=Reduction("cumsum"))
def cumulative_sum(x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    if x.value is None or x.rank != 1 or x.dtype not in ("int32", "int64"):
        return Tensor(x.shape, x.dtype)
    order = -1 if reverse else 1
    sums = list(accumulate(x.value[::order], operator.add, initial=0))
    return x._replace(value=tuple((sums[:-1] if exclusive else sums[1:])[::order]))
