"""Pooling and resizing."""

import math
from collections.abc import Sequence
from typing import Any

from symcount.dims import Dim, floor, larger_of, ratio, smaller_of
from symcount.graph import Scalar, Shape, Tensor
from symcount.graph.roles import Role
from symcount.ops.common.scalars import as_dim, before_rounding, float32, from_data
from symcount.ops.common.shapes import axes_in, require_sizes
from symcount.ops.common.window import Window
from symcount.ops.registry import Result, rule
from symcount.ops.traits import Pool, Resize


@rule("MaxPool")
def pool(x: Tensor, *, kernel_shape: Shape, ceil_mode: int = 0, **attrs: Any) -> Result:
    window = Window.of(kernel_shape, attrs)
    shape = (*x.shape[:2], *window.slide(x.shape[2:], ceil_mode=ceil_mode, pools=True))
    return Result(shape, Tensor(shape, "int64"), trait=Pool("max", window))


@rule("LpPool")
def lp_pool(x: Tensor, **attrs: Any) -> Result:
    return pool(x, **attrs).changed(function="lp")


@rule("AveragePool")
def average_pool(x: Tensor, **attrs: Any) -> Result:
    """With SAME padding, ONNX's own tests have it keep its size at any dilation."""
    if Window.of((), attrs).keeps_size:
        attrs["dilations"] = ()
    return pool(x, **attrs).changed(function="average")


@rule("GlobalAveragePool", trait=Pool("average"))
@rule("GlobalMaxPool", trait=Pool("max"))
@rule("GlobalLpPool", trait=Pool("lp"))
def global_pool(x: Tensor) -> Result:
    return Result((*x.shape[:2], *[1] * (x.rank - 2)))


def scaled(size: Dim, scale: Scalar) -> Dim:
    if isinstance(size, int) and isinstance(scale, float):
        return math.floor(float32(size * scale))  # the runtime multiplies in float32
    return floor(before_rounding(size * as_dim(scale)))


def _fitted(old: Sequence[Dim], wanted: Shape, policy: str) -> list[Dim]:
    """The sizes that keep the aspect ratio; halves round up."""
    choose = smaller_of if policy == "not_larger" else larger_of
    scale = ratio(wanted[0], old[0])
    for target, size in zip(wanted[1:], old[1:], strict=True):
        scale = choose(scale, ratio(target, size))
    return [floor(size * scale + ratio(1, 2)) for size in old]


@rule(
    "Resize",
    since=11,
    operands={2: "scales", 3: "sizes"},
    others={1: Role.CONSTANT},
    trait=Resize(),
)
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    *,
    scales: Sequence[Scalar] = (),
    sizes: Shape = (),
    axes: Shape = (),
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    antialias: int = 0,
) -> Result:
    chosen = axes_in(x.rank, axes or range(x.rank))
    old = [x.shape[axis] for axis in chosen]
    changed_sizes = (
        n for pair in zip(old, sizes, strict=False) if pair[0] != pair[1] for n in pair
    )
    require_sizes((n for n in changed_sizes if not from_data(n)), "a resized axis", 1)
    if not sizes:
        new = [scaled(size, scale) for size, scale in zip(old, scales, strict=True)]
    elif keep_aspect_ratio_policy == "stretch":
        new = list(sizes)
    else:
        new = _fitted(old, sizes, keep_aspect_ratio_policy)
    changed = dict(zip(chosen, new, strict=True))
    shape = tuple(changed.get(axis, size) for axis, size in enumerate(x.shape))
    return Result(shape, trait=Resize(mode, bool(sizes), bool(antialias)))


@rule("Upsample", "Resize", operands={1: "scales"}, trait=Resize())
def upsample(x: Tensor, *, scales: Sequence[Scalar], mode: str = "nearest") -> Result:
    return resize(x, scales=scales, mode=mode)
