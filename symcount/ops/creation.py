"""Operators that make a tensor from sizes, or sizes from a tensor."""

import math
from collections.abc import Sequence
from fractions import Fraction

from symcount.dims import (
    Dim,
    ceiling,
    data_size,
    floor,
    from_number,
    larger_of,
    ratio,
    require_equal,
)
from symcount.graph import Scalar, Shape, Stored, Tensor
from symcount.graph.dtypes import from_code
from symcount.graph.roles import Role
from symcount.ops.common.elements import MAX_EVALUATED, broadcast_elements, small_shape
from symcount.ops.common.scalars import as_dim, before_rounding, on_either
from symcount.ops.common.shapes import axis_in, known_ints, only, require_sizes
from symcount.ops.elementwise import combine
from symcount.ops.registry import rule
from symcount.ops.traits import SHAPE, Elementwise, Other, Source


@rule("Shape", trait=SHAPE)
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    sizes = x.shape[start:end]
    return Tensor((len(sizes),), "int64", sizes)


@rule("Size", trait=SHAPE)
def size_of(x: Tensor) -> Tensor:
    return Tensor((), "int64", (x.size,))


@rule("ConstantOfShape", operands={0: "shape"}, trait=Source("constant"))
def constant_of_shape(*, shape: Shape, value: Stored | None = None) -> Tensor:
    require_sizes(shape, "a size in the shape")
    element = value.tensor._replace(shape=()) if value else Tensor((), "float32", (0.0,))
    return Tensor(shape, element.dtype, broadcast_elements(element, shape))


def _range_length(start: Scalar, limit: Scalar, delta: Scalar) -> Dim:
    if isinstance(start, float) and isinstance(limit, float) and isinstance(delta, float):
        return max(math.ceil((limit - start) / delta), 0)
    # The runtime divides in float64, which hides no error of a float32 step.
    step = from_number(Fraction(delta)) if isinstance(delta, float) else delta
    steps = ratio(as_dim(limit) - as_dim(start), step)
    return larger_of(
        ceiling(before_rounding(steps, up=True) if isinstance(delta, float) else steps), 0
    )


def _nth(first: Dim, step: Dim, n: int) -> Dim:
    return first + n * step


@rule("Range", others=dict.fromkeys(range(3), Role.CONSTANT), trait=Source("range"))
def range_(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    if not (start.value and limit.value and delta.value):
        return Tensor((data_size("range_length", "the length of a range"),), start.dtype)
    first, step = start.value[0], delta.value[0]
    length = _range_length(first, limit.value[0], step)
    if not isinstance(length, int) or length > MAX_EVALUATED:
        return Tensor((length,), start.dtype)
    counts = Tensor((length,), "int64", tuple(range(length)))
    nth = on_either(_nth, _nth)
    return combine(lambda n: nth(first, step, n), counts, dtype=start.dtype)


@rule("RandomNormal", "RandomUniform", trait=Source("random"))
def random(*, shape: Shape, dtype: int = 1) -> Tensor:
    return Tensor(shape, from_code(dtype))


@rule("RandomNormalLike", "RandomUniformLike", trait=Source("random", from_shapes=True))
@rule("EyeLike", trait=Source("constant", from_shapes=True))
@rule("Bernoulli", trait=Elementwise("bernoulli", "nothing"))
def like(x: Tensor, *, dtype: int = 0) -> Tensor:
    return Tensor(x.shape, from_code(dtype) if dtype else x.dtype)


@rule("Multinomial", trait=Other("sampling"))
def multinomial(x: Tensor, *, sample_size: int = 1, dtype: int = 6) -> Tensor:
    return Tensor((x.shape[0], sample_size), from_code(dtype))


@rule(
    "OneHot",
    operands={1: "depth"},
    others={0: Role.INDEX, 2: Role.CONSTANT},
    trait=Other("one-hot"),
)
def one_hot(indices: Tensor, values: Tensor, *, depth: Shape, axis: int = -1) -> Tensor:
    axis, classes = axis_in(indices.rank + 1, axis), floor(as_dim(only(depth)))
    require_equal(values.size, 2, "the values for off and on")
    shape = (*indices.shape[:axis], classes, *indices.shape[axis:])
    places = [index for index in indices.value or () if isinstance(index, int)]
    if values.value is None or len(places) != 1 or not small_shape(shape):
        return Tensor(shape, values.dtype)
    # repeat_interleave is exported with one, to make the repeats of a Tile.
    (length,) = known_ints([classes], "depth")
    elements = (values.value[places[0] in (n, n - length)] for n in range(length))
    return Tensor(shape, values.dtype, tuple(elements))


@rule("TfIdfVectorizer", held={"weights": Role.STATISTIC}, trait=Other("text"))
def ngram_counts(x: Tensor, *, ngram_indexes: Sequence[int]) -> Tensor:
    return Tensor((*x.shape[:-1], max(ngram_indexes) + 1))
