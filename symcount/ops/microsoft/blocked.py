"""The NCHWc layout of ONNX Runtime's highest optimization level: channels in padded blocks."""

from typing import Any

from symcount.dims import Dim, require_at_least
from symcount.graph import Shape, Tensor
from symcount.ops.common.shapes import channels_first, with_size
from symcount.ops.microsoft.fused import fused_conv
from symcount.ops.registry import Result, rule
from symcount.ops.resampling import average_pool, global_pool, pool
from symcount.ops.traits import Copy, Pool, Resize

BLOCKED = "com.microsoft.nchwc"

rule("MaxPool", domain=BLOCKED)(pool)
rule("AveragePool", domain=BLOCKED)(average_pool)
rule("GlobalMaxPool", domain=BLOCKED, trait=Pool("max"))(global_pool)
rule("GlobalAveragePool", domain=BLOCKED, trait=Pool("average"))(global_pool)


@rule("ReorderInput", domain=BLOCKED, trait=Copy())
def into_blocks(x: Tensor, *, channels_last: int = 0) -> Result:
    """The size of a block depends on the processor, so the padding is left to the next Conv."""
    return Result(channels_first(x).shape if channels_last else x.shape)


@rule("ReorderOutput", domain=BLOCKED, trait=Copy(), sizes=["channels"])
def out_of_blocks(x: Tensor, *, channels: Dim, channels_last: int = 0) -> Result:
    batch, _, *size = x.shape
    return Result((batch, *size, channels) if channels_last else (batch, channels, *size))


@rule("Conv", domain=BLOCKED, weights=1, biases=2)
def blocked_conv(
    x: Tensor, w: Tensor, *rest: Tensor | None, group: Dim = 1, **attrs: Any
) -> Result:
    padded = w.shape[1] * group
    require_at_least(padded, x.shape[1], lambda: "the input has more channels than the filters")
    return fused_conv(
        x._replace(shape=with_size(x.shape, 1, padded)), w, *rest, group=group, **attrs
    )


@rule("Upsample", domain=BLOCKED)
def blocked_upsample(x: Tensor, *, scales: Shape, mode: str = "nearest") -> Result:
    shape = tuple(size * scale for size, scale in zip(x.shape, scales, strict=True))
    return Result(shape, trait=Resize(mode))
