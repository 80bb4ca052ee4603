"""Normalization. Scales and shifts are parameters; running statistics are not."""

from symcount.dims import divide_exactly
from symcount.graph import Tensor
from symcount.ops.common.shapes import axis_in, broadcast, require_shape
from symcount.ops.registry import Result, rule


@rule("BatchNormalization", weights=1, biases=2, others={3: "statistic", 4: "statistic"})
def batch_norm(x: Tensor, *per_channel: Tensor, spatial: int = 1) -> Result:
    channels = (x.shape[1:2] or (1,)) if spatial else x.shape[1:]
    for tensor in per_channel:
        require_shape(tensor, channels, "channels")
    return Result(x.shape, *[channels] * 4)


@rule("InstanceNormalization", weights=1, biases=2)
def instance_norm(x: Tensor, scale: Tensor, shift: Tensor) -> Result:
    return batch_norm(x, scale, shift)


@rule("GroupNormalization", weights=1, biases=2)
def group_norm(x: Tensor, scale: Tensor, shift: Tensor, *, num_groups: int, opset: int) -> Result:
    divide_exactly(x.shape[1], num_groups, "groups of channels")
    for tensor in (scale, shift):
        require_shape(tensor, (x.shape[1] if opset >= 21 else num_groups,), "channels")
    return Result(x.shape)


@rule("LayerNormalization", "RMSNormalization", weights=1, biases=2)
def layer_norm(x: Tensor, scale: Tensor, shift: Tensor | None = None, *, axis: int = -1) -> Result:
    axis = axis_in(x.rank, axis)
    statistics = Tensor((*x.shape[:axis], *[1] * (x.rank - axis)))
    shape = broadcast(x.shape, scale.shape, shift.shape if shift else ())
    return Result(shape, statistics, statistics)


@rule("LRN", "LpNormalization", "MeanVarianceNormalization")
def plain_norm(x: Tensor) -> Result:
    return Result(x.shape)
