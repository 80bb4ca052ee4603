"""The elements of small tensors, moved without NumPy, whose import costs more than a count."""

import math
from collections.abc import Iterable, Sequence
from typing import cast

from symcount.graph import Scalar, Shape, Tensor

MAX_EVALUATED = 256  # elements; shape arithmetic needs far fewer


def small_shape(shape: Shape) -> tuple[int, ...] | None:
    """The shape, if it is all numbers and small enough for its elements to be kept."""
    for size in shape:
        if not isinstance(size, int) or size > MAX_EVALUATED:
            return None
    known = cast("tuple[int, ...]", shape)
    return known if math.prod(known) <= MAX_EVALUATED else None


def strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def pick(value: Sequence[Scalar], offsets: Iterable[Sequence[int]]) -> tuple[Scalar, ...]:
    """The elements at every sum of one offset for each axis."""
    positions = [0]
    for along_axis in offsets:
        positions = [position + offset for position in positions for offset in along_axis]
    return tuple(value[position] for position in positions)


def select(x: Tensor, shape: Shape, indices: dict[int, Sequence[int]]) -> Tensor:
    """A tensor of `shape` that holds `x` at these indices of some axes and all of the others."""
    source = small_shape(x.shape)
    if x.value is None or source is None or small_shape(shape) is None:
        return Tensor(shape, x.dtype)
    offsets = (
        [index * stride for index in indices.get(axis, range(source[axis]))]
        for axis, stride in enumerate(strides(source))
    )
    return Tensor(shape, x.dtype, pick(x.value, offsets))


def broadcast_elements(x: Tensor, shape: Shape) -> tuple[Scalar, ...] | None:
    source, target = small_shape(x.shape), small_shape(shape)
    if x.value is None or source is None or target is None:
        return None
    if len(x.value) == math.prod(target):
        return x.value
    padded = (1,) * (len(target) - len(source)) + source
    repeated = {axis: [0] * size for axis, size in enumerate(target) if padded[axis] == 1}
    return select(x._replace(shape=padded), shape, dict(repeated)).value
