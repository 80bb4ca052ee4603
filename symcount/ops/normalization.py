"""Normalization. Scales and shifts are parameters; running statistics are not."""

from symcount.dims import divide_exactly
from symcount.graph import Tensor
from symcount.graph.roles import Role
from symcount.ops.common.shapes import axis_in, broadcast, require_shape
from symcount.ops.registry import Result, rule
from symcount.ops.traits import Norm

EPSILON = 1e-5


@rule(
    "BatchNormalization",
    weights=1,
    biases=2,
    others={3: Role.STATISTIC, 4: Role.STATISTIC},
    trait=Norm("batch"),
)
def batch_norm(
    x: Tensor,
    *per_channel: Tensor,
    spatial: int = 1,
    epsilon: float = EPSILON,
    training_mode: int = 0,
    outputs: int = 1,
) -> Result:
    channels = (x.shape[1:2] or (1,)) if spatial else x.shape[1:]
    for tensor in per_channel:
        require_shape(tensor, channels, "channels")
    trait = Norm("batch", epsilon, training=bool(training_mode) or outputs > 1)
    return Result(x.shape, *[channels] * 4, trait=trait)


@rule("InstanceNormalization", weights=1, biases=2, trait=Norm("instance"))
def instance_norm(x: Tensor, scale: Tensor, shift: Tensor, *, epsilon: float = EPSILON) -> Result:
    return batch_norm(x, scale, shift, epsilon=epsilon).changed(kind="instance")


@rule("GroupNormalization", weights=1, biases=2, trait=Norm("group"))
def group_norm(
    x: Tensor,
    scale: Tensor,
    shift: Tensor,
    *,
    num_groups: int,
    opset: int,
    epsilon: float = EPSILON,
) -> Result:
    divide_exactly(x.shape[1], num_groups, "groups of channels")
    for tensor in (scale, shift):
        require_shape(tensor, (x.shape[1] if opset >= 21 else num_groups,), "channels")
    return Result(x.shape, trait=Norm("group", epsilon))


@rule("LayerNormalization", weights=1, biases=2, trait=Norm("layer"))
def layer_norm(
    x: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = EPSILON,
) -> Result:
    axis = axis_in(x.rank, axis)
    statistics = Tensor((*x.shape[:axis], *[1] * (x.rank - axis)))
    shape = broadcast(x.shape, scale.shape, shift.shape if shift else ())
    return Result(shape, statistics, statistics, trait=Norm("layer", epsilon))


@rule("RMSNormalization", "SimplifiedLayerNormalization", weights=1, trait=Norm("rms"))
def rms_norm(x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = EPSILON) -> Result:
    return layer_norm(x, scale, axis=axis, epsilon=epsilon).changed(kind="rms")


@rule("LRN", trait=Norm("local"))
@rule("LpNormalization", trait=Norm("lp"))
@rule("MeanVarianceNormalization", trait=Norm("instance"))
def plain_norm(x: Tensor) -> Result:
    return Result(x.shape)
