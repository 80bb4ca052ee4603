"""Operators that sample an image at given places, or put patches back into one."""

from typing import Any

from symcount.dims import divide_exactly, prod, require_equal
from symcount.graph import Shape, Tensor
from symcount.graph.roles import Role
from symcount.ops.common.shapes import axes_in, require_rank, require_shape
from symcount.ops.common.window import Window
from symcount.ops.registry import MICROSOFT, Result, rule
from symcount.ops.traits import Copy, Other, Resize


@rule("GridSample", others={1: Role.CONSTANT}, trait=Other("sampling"))
@rule("GridSample", domain=MICROSOFT, others={1: Role.CONSTANT}, trait=Other("sampling"))
def grid_sample(x: Tensor, grid: Tensor) -> Result:
    batch = require_equal(x.shape[0], require_rank(grid, x.rank)[0], "batch sizes")
    require_equal(grid.shape[-1], x.rank - 2, "coordinates and spatial axes")
    return Result((batch, x.shape[1], *grid.shape[1:-1]))


@rule("AffineGrid", operands={1: "size"}, trait=Other("sampling"))
def affine_grid(theta: Tensor, *, size: Shape) -> Result:
    batch = require_equal(theta.shape[0], size[0], "batch sizes")
    require_shape(theta, (batch, len(size) - 2, len(size) - 1), "the sizes of an affine matrix")
    return Result((batch, *size[2:], len(size) - 2))


@rule("RoiAlign", others={1: Role.CONSTANT, 2: Role.INDEX}, trait=Other("sampling"))
def roi_align(
    x: Tensor, boxes: Tensor, images: Tensor, *, output_height: int = 1, output_width: int = 1
) -> Result:
    require_shape(boxes, (*require_rank(images, 1), 4), "the sizes of the boxes")
    return Result((boxes.shape[0], require_rank(x, 4)[1], output_height, output_width))


@rule("MaxRoiPool", others={1: Role.CONSTANT}, trait=Other("sampling"))
def roi_pool(x: Tensor, boxes: Tensor, *, pooled_shape: Shape) -> Result:
    return Result((boxes.shape[0], x.shape[1], *pooled_shape))


@rule(
    "CropAndResize",
    domain=MICROSOFT,
    operands={3: "size"},
    others={1: Role.CONSTANT, 2: Role.INDEX},
    trait=Other("sampling"),
)
def crop_and_resize(x: Tensor, boxes: Tensor, images: Tensor, *, size: Shape) -> Result:
    return roi_pool(x, boxes, pooled_shape=size)


@rule("CenterCropPad", operands={1: "shape"}, trait=Copy("pad"))
def center_crop_pad(x: Tensor, *, shape: Shape, axes: Shape = ()) -> Result:
    changed = dict(zip(axes_in(x.rank, axes or range(x.rank)), shape, strict=True))
    return Result(tuple(changed.get(axis, size) for axis, size in enumerate(x.shape)))


@rule("MaxUnpool", operands={2: "output_shape"}, others={1: Role.INDEX}, trait=Resize())
def max_unpool(
    x: Tensor, indices: Tensor, *, kernel_shape: Shape, output_shape: Shape = (), **attrs: Any
) -> Result:
    require_shape(indices, x.shape, "the sizes of the values and their indices")
    spread = Window.of(kernel_shape, attrs).spread(x.shape[2:], ())
    return Result(output_shape or (*x.shape[:2], *spread))


@rule("Col2Im", operands={1: "image_shape", 2: "block_shape"}, trait=Other("folding"))
def col2im(x: Tensor, *, image_shape: Shape, block_shape: Shape, **attrs: Any) -> Result:
    batch, rows, blocks = require_rank(x, 3)
    require_equal(blocks, prod(Window.of(block_shape, attrs).slide(image_shape)), "block counts")
    return Result((batch, divide_exactly(rows, prod(block_shape), "channels"), *image_shape))
