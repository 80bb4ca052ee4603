"""Products, convolutions and activations fused with their neighbours, or in another layout."""

from typing import Any

from symcount.dims import divide_exactly
from symcount.graph import Tensor
from symcount.graph.dtypes import from_code
from symcount.ops.common.shapes import (
    broadcast,
    channels_first,
    in_layout,
    require_shape,
)
from symcount.ops.convolution import conv
from symcount.ops.creation import range_
from symcount.ops.elementwise import combine
from symcount.ops.indexing import gather_nd
from symcount.ops.products import gemm, matmul
from symcount.ops.quantization import scales_at
from symcount.ops.registry import MICROSOFT, Result, rule
from symcount.ops.resampling import pool
from symcount.ops.slicing import trilu
from symcount.ops.views import unsqueeze

rule("FusedGemm", domain=MICROSOFT, weights=(0, 1), biases=2)(gemm)
rule("GatherND", domain=MICROSOFT, kind="view", others={1: "index"})(gather_nd)
rule("Trilu", domain=MICROSOFT, kind="view", others={1: "constant"})(trilu)
rule("ExpandDims", domain=MICROSOFT, kind="view", operands={1: "axes"})(unsqueeze)


@rule("FusedConv", domain=MICROSOFT, weights=1, biases=2)
def fused_conv(
    x: Tensor, w: Tensor, b: Tensor | None = None, added: Tensor | None = None, **attrs: Any
) -> Result:
    return _plus(conv(x, w, b, **attrs), added)


@rule("NhwcConv", "NhwcFusedConv", domain=MICROSOFT, weights=1, biases=2)
def channels_last_conv(
    x: Tensor, w: Tensor, b: Tensor | None = None, added: Tensor | None = None, **attrs: Any
) -> Result:
    return _plus(in_layout(True, conv, x, channels_first(w), b, **attrs), added)


def _plus(result: Result, added: Tensor | None) -> Result:
    shape = result.outputs[0]
    assert not isinstance(shape, Tensor)
    require_shape(added, shape, "the sizes of a sum")
    return result


@rule("NhwcMaxPool", domain=MICROSOFT)
def channels_last_pool(x: Tensor, **attrs: Any) -> Result:
    return in_layout(True, pool, x, **attrs)


def _transposed(x: Tensor, last_two: int, batch: int) -> Tensor:
    shape = (*x.shape[1:-1], x.shape[0], x.shape[-1]) if batch else x.shape
    return Tensor((*shape[:-2], *shape[-2:][:: -1 if last_two else 1]), x.dtype)


@rule("FusedMatMul", "TransposeMatMul", "FusedMatMulActivation", domain=MICROSOFT, weights=(0, 1))
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Result:
    return matmul(_transposed(a, transA, transBatchA), _transposed(b, transB, transBatchB))


@rule("GemmFastGelu", domain=MICROSOFT, weights=1, biases=2)
def gemm_gelu(x: Tensor, w: Tensor, bias: Tensor | None = None) -> Result:
    require_shape(bias, w.shape[-1:], "outputs and biases")
    return matmul(x, w)


@rule("GemmFloat8", domain=MICROSOFT, weights=(0, 1), biases=2, others=scales_at(3, 4, 5))
def gemm_float8(
    a: Tensor, b: Tensor, *rest: Tensor | None, transA: int = 0, transB: int = 0, dtype: int = 1
) -> Result:
    return gemm(a, b, *rest[:1], transA=transA, transB=transB).typed(from_code(dtype))


@rule("CDist", domain=MICROSOFT, weights=(0, 1))
def distances(a: Tensor, b: Tensor) -> Result:
    return gemm(a, b, transB=1)


@rule("Inverse", domain=MICROSOFT)
def inverse(x: Tensor) -> Result:
    return Result(x.shape)


@rule("Gelu", "QuickGelu", domain=MICROSOFT, kind="elementwise")
@rule("BiasGelu", "FastGelu", "BiasAdd", domain=MICROSOFT, kind="elementwise", biases=1)
def biased(*inputs: Tensor) -> Tensor:
    return combine(None, *inputs)


@rule("BiasSplitGelu", domain=MICROSOFT, biases=1)
def bias_split_gelu(x: Tensor, bias: Tensor) -> Result:
    *rows, width = broadcast(x.shape, bias.shape)
    return Result((*rows, divide_exactly(width, 2, "a gate and its value")))


@rule("BiasSoftmax", domain=MICROSOFT, others={1: "attention bias"})
def bias_softmax(x: Tensor, bias: Tensor) -> Result:
    return Result(x.shape)


@rule("BiasDropout", domain=MICROSOFT, biases=1, others={3: "constant", 4: "constant"})
def bias_dropout(x: Tensor, bias: Tensor, skip: Tensor | None = None, *rest: Any) -> Result:
    shape = broadcast(x.shape, bias.shape, skip.shape if skip else ())
    return Result(shape, Tensor(shape, "bool"))


@rule("SwiGLU", domain=MICROSOFT)
def swiglu(gate: Tensor, value: Tensor | None = None) -> Result:
    return Result(broadcast(gate.shape, value.shape)) if value else bias_split_gelu(gate, gate)


@rule("GatedAdd", domain=MICROSOFT, weights=3)
def gated_add(x: Tensor, y: Tensor, gate: Tensor, w: Tensor | None = None) -> Result:
    projected = matmul(gate, w) if w else Result()
    return Result(broadcast(x.shape, y.shape), macs=projected.macs, summed=projected.summed)


@rule("LinearAttentionGate", domain=MICROSOFT, weights=2, biases=1)
def linear_attention_gate(*inputs: Tensor) -> Result:
    shape = combine(None, *inputs).shape
    return Result(shape, shape)


@rule("Range", domain=MICROSOFT, others=dict.fromkeys(range(3), "constant"))
def range_by_ones(start: Tensor, limit: Tensor, delta: Tensor | None = None) -> Tensor:
    return range_(start, limit, delta or Tensor((), start.dtype, (1,)))
