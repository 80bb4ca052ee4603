"""Norms fused with a skip connection or with the embeddings before them."""

from symcount.dims import divide_exactly, require_at_least, require_equal
from symcount.graph import Tensor
from symcount.ops.common.shapes import broadcast, require_rank, require_shape
from symcount.ops.normalization import layer_norm
from symcount.ops.quantization import scales_at
from symcount.ops.registry import MICROSOFT, Result, rule

rule("SimplifiedLayerNormalization", weights=1)(layer_norm)


@rule("SkipLayerNormalization", domain=MICROSOFT, weights=(0, 1, 2), biases=(3, 4))
@rule("SkipSimplifiedLayerNormalization", domain=MICROSOFT, weights=(0, 1, 2), biases=3)
def skip_layer_norm(x: Tensor, skip: Tensor, *per_channel: Tensor | None) -> Result:
    shape = broadcast(x.shape, skip.shape)
    for tensor in per_channel:
        require_shape(tensor, shape[-1:], "channels")
    statistics = Tensor((*shape[:-1], 1))
    return Result(shape, statistics, statistics, shape)


@rule("GroupNorm", domain=MICROSOFT, weights=1, biases=2)
@rule("SkipGroupNorm", domain=MICROSOFT, weights=1, biases=(2, 4))
def group_norm(
    x: Tensor,
    scale: Tensor,
    shift: Tensor,
    skip: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    groups: int,
    channels_last: int = 1,
) -> Result:
    channels = x.shape[-1 if channels_last else 1]
    divide_exactly(channels, groups, "groups of channels")
    for tensor in (scale, shift, bias):
        require_shape(tensor, (channels,), "channels")
    if skip is not None:
        require_equal(channels, skip.shape[-1], "channels")
    return Result(x.shape, x.shape)


@rule(
    "EmbedLayerNormalization",
    domain=MICROSOFT,
    weights=(2, 3, 4, 5),
    biases=6,
    others={0: "index", 1: "index", 7: "mask", 8: "index"},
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
    return Result(embedded, Tensor((batch,), "int32"), embedded)


@rule(
    "QEmbedLayerNormalization",
    domain=MICROSOFT,
    weights=(2, 3, 4, 5),
    biases=6,
    others={0: "index", 1: "index", 7: "mask"} | scales_at(*range(8, 18)),
)
def quantized_embed_layer_norm(*inputs: Tensor) -> Result:
    embed_layer_norm(*inputs[:8])
    ids, words = inputs[0], inputs[2]
    return Result(Tensor((*ids.shape, words.shape[1])), Tensor(ids.shape[:1], "int32"))


@rule("GatedRMSNorm", domain=MICROSOFT, weights=1)
def gated_norm(x: Tensor, scale: Tensor, gate: Tensor) -> Result:
    divide_exactly(x.shape[-1], scale.size, "heads")
    return Result(broadcast(x.shape, gate.shape))
