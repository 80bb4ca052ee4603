"""Operators that give the same elements another shape or order."""

from collections.abc import Sequence

from symcount.dims import (
    Dim,
    divide_exactly,
    is_whole,
    prod,
    proves_at_least,
    proves_equal,
    quotient,
    require_at_least,
    require_equal,
)
from symcount.dims.expr import terms_of
from symcount.errors import SizeError
from symcount.graph import Shape, Tensor, show_shape
from symcount.graph.roles import Role
from symcount.ops.common.elements import broadcast_elements, pick, small_shape, strides
from symcount.ops.common.scalars import from_data
from symcount.ops.common.shapes import axes_in, broadcast, require_rank, require_sizes
from symcount.ops.registry import Result, rule
from symcount.ops.traits import Copy, View


def _viewed(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    return Tensor(tuple(shape), x.dtype, x.value)


@rule("Identity", "MemcpyFromHost", "MemcpyToHost", trait=View("identity"))
def identity(x: Tensor) -> Tensor:
    return x


@rule("Dropout", others={1: Role.CONSTANT, 2: Role.CONSTANT}, trait=View("dropout"))
def dropout(x: Tensor, ratio: Tensor | None = None, training: Tensor | None = None) -> Result:
    return Result(x.shape, Tensor(x.shape, "bool"))


def _without_shared(left: Sequence[Dim], right: Sequence[Dim]) -> tuple[Dim, Dim]:
    """The two products, less the sizes that are in both."""
    rest, only_left = list(right), []
    for size in left:
        if size in rest and size != 0:
            rest.remove(size)
        else:
            only_left.append(size)
    return prod(only_left), prod(rest)


def _is_factor(size: Dim, x: Tensor) -> bool:
    """Whether a sum is made of the input's own sizes, and so is not negative."""
    return len(terms_of(size)) > 1 and quotient(x.size, size) is not None


@rule("Reshape", operands={1: "shape"}, trait=View())
def reshape(x: Tensor, *, shape: Shape, allowzero: int = 0) -> Tensor:
    sizes = [x.shape[axis] if n == 0 and not allowzero else n for axis, n in enumerate(shape)]
    if sizes.count(-1) > 1 or any(isinstance(n, int) and n < -1 for n in sizes):
        raise SizeError(f"{show_shape(shape)} is not a valid target shape")
    doubtful = (n for n in sizes if n != -1 and not proves_at_least(n, 0))
    require_sizes((n for n in doubtful if not _is_factor(n, x)), "a size in the target shape")
    # A size that comes out as 0 would mean "as in the input", and leave a -1 undetermined.
    kept = (n for n in sizes if n in x.shape and len(terms_of(n)) > 1 and not from_data(n))
    require_sizes((n for n in kept if is_whole(n) and not allowzero), "a size in the target", 1)
    have, wanted = _without_shared(x.shape, [size for size in sizes if size != -1])
    try:
        if -1 in sizes:
            sizes[sizes.index(-1)] = divide_exactly(have, wanted, "element counts")
        else:
            require_equal(have, wanted, "element counts")
    except SizeError:
        raise SizeError(f"cannot reshape {show_shape(x.shape)} to {show_shape(shape)}") from None
    return _viewed(x, sizes)


@rule("Flatten", trait=View())
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return _viewed(x, (prod(x.shape[:axis]), prod(x.shape[axis:])))


@rule("Squeeze", operands={1: "axes"}, trait=View())
def squeeze(x: Tensor, *, axes: Shape = ()) -> Tensor:
    ones = (axis for axis, size in enumerate(x.shape) if proves_equal(size, 1))
    dropped = axes_in(x.rank, axes) or list(ones)
    for axis, size in enumerate(x.shape):
        if axis in dropped:
            require_equal(size, 1, "a squeezed size and 1")
        elif not axes and not isinstance(size, int):
            require_at_least(size, 2, lambda: "the rank depends on a size")
    return _viewed(x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


@rule("Unsqueeze", operands={1: "axes"}, trait=View())
def unsqueeze(x: Tensor, *, axes: Shape) -> Tensor:
    shape = list(x.shape)
    for axis in sorted(axes_in(x.rank + len(axes), axes)):
        shape.insert(axis, 1)
    return _viewed(x, shape)


@rule("Transpose", trait=View("transpose"))
def transpose(x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    order = axes_in(x.rank, perm) if perm else range(x.rank)[::-1]
    if sorted(order) != list(range(x.rank)):
        raise SizeError(f"{list(order)} is not an order of {x.rank} axes")
    shape, source = tuple(x.shape[axis] for axis in order), small_shape(x.shape)
    if x.value is None or source is None:
        return Tensor(shape, x.dtype)
    steps = strides(source)
    offsets = ([index * steps[axis] for index in range(source[axis])] for axis in order)
    return Tensor(shape, x.dtype, pick(x.value, offsets))


@rule("Expand", operands={1: "shape"}, trait=View("expand"))
def expand(x: Tensor, *, shape: Shape) -> Tensor:
    require_sizes(shape, "a size in the target shape")
    result = broadcast(x.shape, shape)
    return Tensor(result, x.dtype, broadcast_elements(x, result))


@rule("DepthToSpace", trait=Copy("blocks"))
def depth_to_space(x: Tensor, *, blocksize: int) -> Result:
    batch, channels, height, width = require_rank(x, 4)
    channels = divide_exactly(channels, blocksize**2, "channels")
    return Result((batch, channels, height * blocksize, width * blocksize))


@rule("SpaceToDepth", trait=Copy("blocks"))
def space_to_depth(x: Tensor, *, blocksize: int) -> Result:
    batch, channels, *size = require_rank(x, 4)
    blocks = (divide_exactly(n, blocksize, "height and width") for n in size)
    return Result((batch, channels * blocksize**2, *blocks))
