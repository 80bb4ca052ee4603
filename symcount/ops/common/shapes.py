"""Steps on shapes that many rules share."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from symcount.dims import Dim, proves_equal, require_at_least, require_equal
from symcount.errors import SizeError
from symcount.graph import Scalar, Shape, Tensor
from symcount.ops.registry import Result, UndeterminedError


def known_ints(values: Iterable[Scalar], what: str) -> list[int]:
    values = list(values)
    whole = [value for value in values if isinstance(value, int)]
    if len(whole) < len(values):
        raise UndeterminedError(f"its {what} input depends on data")
    return whole


def axis_in(rank: int, axis: int) -> int:
    if not -rank <= axis < rank:
        raise SizeError(f"axis {axis} is out of range for {rank} axes")
    return axis % rank


def axes_in(rank: int, axes: Iterable[Scalar]) -> list[int]:
    return [axis_in(rank, axis) for axis in known_ints(axes, "axes")]


def with_size(shape: Shape, axis: int, size: Dim) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def require_rank(x: Tensor, *ranks: int) -> Shape:
    if x.rank not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise SizeError(f"an input has {x.rank} axes, where {wanted} are needed")
    return x.shape


def require_shape(x: Tensor | None, shape: Sequence[Dim], what: str) -> None:
    """State the shape of an input, if it is given."""
    if x is not None:
        for actual, wanted in zip(require_rank(x, len(shape)), shape, strict=True):
            require_equal(wanted, actual, what)


def require_sizes(sizes: Iterable[Dim], what: str, least: int = 0) -> None:
    """State that these operands, which the graph may compute, are sizes."""
    for size in sizes:
        require_at_least(size, least, lambda: f"{what} must be at least {least}")


def broadcast(*shapes: Shape) -> Shape:
    """Two sizes that meet are taken to be equal, unless one is known to be 1."""
    result: list[Dim] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if size in (1, result[axis]):
                continue
            if proves_equal(result[axis], 1):
                result[axis] = size
            elif not proves_equal(size, 1):
                result[axis] = require_equal(result[axis], size, "broadcast sizes")
    return tuple(result)


def only(operand: Dim | Shape) -> Dim:
    """The one size in an operand, which older opsets give as a plain attribute."""
    (size,) = operand if isinstance(operand, tuple) else (operand,)
    return size


def in_layout(
    channels_last: int, layer: Callable[..., Result], x: Tensor, *rest: Any, **attrs: Any
) -> Result:
    """Apply a rule for channels-first images to one that may have its channels last."""
    if not channels_last:
        return layer(x, *rest, **attrs)
    result = layer(channels_first(x), *rest, **attrs)
    first = result.outputs[0]
    batch, channels, *size = first.shape if isinstance(first, Tensor) else first
    result.outputs = ((batch, *size, channels),)
    return result.changed(channels_last=True)


def channels_first(x: Tensor) -> Tensor:
    return Tensor((x.shape[0], x.shape[-1], *x.shape[1:-1]), x.dtype)
