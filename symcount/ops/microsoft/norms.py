"""Norms fused with a skip connection or with the embeddings before them."""

from symcount.dims import divide_exactly, require_at_least, require_equal
from symcount.graph import Tensor
from symcount.graph.roles import Role
from symcount.ops.common.shapes import broadcast, require_rank, require_shape
from symcount.ops.normalization import EPSILON
from symcount.ops.quantization import scales_at
from symcount.ops.registry import MICROSOFT, Result, rule
from symcount.ops.traits import ADD, Activation, Lookup, Norm

_EPSILON = 1e-12


@rule(
    "SkipLayerNormalization",
    domain=MICROSOFT,
    weights=(0, 1, 2),
    biases=(3, 4),
    trait=Norm("layer"),
)
def skip_layer_norm(
    x: Tensor, skip: Tensor, *per_channel: Tensor | None, epsilon: float = _EPSILON
) -> Result:
    shape = broadcast(x.shape, skip.shape)
    for sizes in zip(x.shape[-2:], skip.shape[-2:], strict=True):  # only the batch broadcasts
        require_equal(*sizes, "the sizes of a skip connection")
    for tensor in per_channel:
        require_shape(tensor, shape[-1:], "channels")
    statistics = Tensor((*shape[:-1], 1))
    sums = (ADD,) * (1 + any(per_channel[2:]))
    return Result(shape, statistics, statistics, shape, trait=Norm("layer", epsilon), fused=sums)


@rule(
    "SkipSimplifiedLayerNormalization",
    domain=MICROSOFT,
    weights=(0, 1, 2),
    biases=3,
    trait=Norm("rms"),
)
def skip_rms_norm(
    x: Tensor, skip: Tensor, scale: Tensor, bias: Tensor | None = None, *, epsilon: float = _EPSILON
) -> Result:
    return skip_layer_norm(x, skip, scale, None, bias, epsilon=epsilon).changed(kind="rms")


@rule("GroupNorm", domain=MICROSOFT, weights=1, biases=2, trait=Norm("group"))
@rule("SkipGroupNorm", domain=MICROSOFT, weights=1, biases=(2, 4), trait=Norm("group"))
def group_norm(
    x: Tensor,
    scale: Tensor,
    shift: Tensor,
    skip: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    groups: int,
    channels_last: int = 1,
    epsilon: float = EPSILON,
    activation: int = 0,
) -> Result:
    channels = x.shape[-1 if channels_last else 1]
    divide_exactly(channels, groups, "groups of channels")
    for tensor in (scale, shift, bias):
        require_shape(tensor, (channels,), "channels")
    if skip is not None:
        require_equal(channels, skip.shape[-1], "channels")
    result = Result(x.shape, x.shape, trait=Norm("group", epsilon))
    sums = (ADD for added in (skip, bias) if added)
    return result.fusing(*sums, *[Activation("silu")] * activation)


@rule(
    "EmbedLayerNormalization",
    domain=MICROSOFT,
    weights=(2, 3, 4, 5),
    biases=6,
    others={0: Role.INDEX, 1: Role.INDEX, 7: Role.MASK, 8: Role.INDEX},
)
def embed_layer_norm(
    ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
    *,
    epsilon: float = _EPSILON,
) -> Result:
    batch, length = require_rank(ids, 2)
    width = words.shape[1]
    for table in (positions, segments):
        require_shape(table, (table.shape[0] if table else 0, width), "the widths of embeddings")
    for tensor in (scale, shift):
        require_shape(tensor, (width,), "channels")
    for tokens in (segment_ids, mask):
        require_shape(tokens, ids.shape, "the sizes of the token inputs")
    if position_ids is None:
        most = positions.shape[0]
        require_at_least(most, length, lambda: f"{length} tokens are more than {most} positions")
    embedded = Tensor((batch, length, width), words.dtype)
    result = Result(embedded, Tensor((batch,), "int32"), embedded, trait=Lookup(2, 0))
    result.fusing(Lookup(3, 8 if position_ids else None), ADD)
    if segments:
        result.fusing(Lookup(4, 1), ADD)
    return result.fusing(Norm("layer", epsilon))


@rule(
    "QEmbedLayerNormalization",
    domain=MICROSOFT,
    weights=(2, 3, 4, 5),
    biases=6,
    others={0: Role.INDEX, 1: Role.INDEX, 7: Role.MASK} | scales_at(*range(8, 18)),
)
def quantized_embed_layer_norm(*inputs: Tensor, epsilon: float = _EPSILON) -> Result:
    result = embed_layer_norm(*inputs[:8], epsilon=epsilon)
    ids, words = inputs[0], inputs[2]
    result.outputs = (Tensor((*ids.shape, words.shape[1])), result.outputs[1])
    return result


@rule("GatedRMSNorm", domain=MICROSOFT, weights=1, trait=Norm("rms"))
def gated_norm(x: Tensor, scale: Tensor, gate: Tensor) -> Result:
    divide_exactly(x.shape[-1], scale.size, "heads")
    return Result(broadcast(x.shape, gate.shape), fused=(Activation("silu", gated=True),))
