"""The quantizers of QONNX, TensorRT Model Optimizer and AMD Quark."""

from typing import Any

from symcount.graph import Tensor
from symcount.graph.dtypes import from_code
from symcount.ops.common.shapes import broadcast
from symcount.ops.quantization import dequantize, in_blocks, quantize, scales_at
from symcount.ops.registry import Result, rule
from symcount.ops.traits import Convert

_QONNX = ("qonnx.custom_op.general", "finn.custom_op.general", "onnx.brevitas")
_QUARK = ("com.amd.quark", "com.vai.quantize")
_TENSORRT = "trt"
_QUANTIZES: dict[str, Any] = {"others": scales_at(1, 2), "trait": Convert("quantize")}
_DEQUANTIZES: dict[str, Any] = {"others": scales_at(1, 2), "trait": Convert("dequantize")}
_ROUNDS: dict[str, Any] = {"others": scales_at(*range(1, 8)), "trait": Convert("fake_quantize")}


def fake_quantize(x: Tensor, *settings: Tensor | None) -> Result:
    """The scale, the zero point and the numbers of bits broadcast to the tensor."""
    return Result(broadcast(x.shape, *(setting.shape for setting in settings if setting)))


for _domain in _QONNX:
    rule("Quant", "IntQuant", "FloatQuant", domain=_domain, **_ROUNDS)(fake_quantize)
    rule("BipolarQuant", "Trunc", domain=_domain, **_ROUNDS)(fake_quantize)

for _domain in _QUARK:
    rule("ExtendedQuantizeLinear", "VitisQuantizeLinear", domain=_domain, **_QUANTIZES)(quantize)
    rule("ExtendedDequantizeLinear", "VitisDequantizeLinear", domain=_domain, **_DEQUANTIZES)(
        dequantize
    )
    rule("BFPQuantizeDequantize", "BFPFixNeuron", domain=_domain, **_ROUNDS)(fake_quantize)
    rule("MXQuantizeDequantize", "MXFixNeuron", domain=_domain, **_ROUNDS)(fake_quantize)

rule("TRT_FP4QDQ", domain=_TENSORRT, **_ROUNDS)(fake_quantize)
rule("DequantizeLinear", "TRT_FP8DequantizeLinear", domain=_TENSORRT, **_DEQUANTIZES)(dequantize)
rule("TRT_INT4DequantizeLinear", domain=_TENSORRT, **_DEQUANTIZES)(dequantize)


@rule("TRT_FP8QuantizeLinear", domain=_TENSORRT, **_QUANTIZES)
def to_fp8(x: Tensor, scale: Tensor, **attrs: Any) -> Tensor:
    return quantize(x, scale, **attrs)._replace(dtype="float8e4m3fn")


@rule("TRT_INT4QuantizeLinear", domain=_TENSORRT, **_QUANTIZES)
def to_int4(x: Tensor, scale: Tensor, **attrs: Any) -> Tensor:
    return quantize(x, scale, **attrs)._replace(dtype="int4")


@rule("TRT_FP4DynamicQuantize", domain=_TENSORRT, **_QUANTIZES)
def to_fp4_blocks(x: Tensor, scale: Tensor, *, block_size: int = 16, axis: int = -1) -> Result:
    scales = Tensor(in_blocks(x.shape, axis, block_size), "float8e4m3fn")
    return Result(Tensor(x.shape, "float4e2m1"), scales)


@rule("TRT_MXFP8DynamicQuantize", domain=_TENSORRT, **_QUANTIZES)
def to_fp8_blocks(x: Tensor, *, block_size: int = 32, axis: int = -1) -> Result:
    scales = Tensor(in_blocks(x.shape, axis, block_size), "uint8")
    return Result(Tensor(x.shape, "float8e4m3fn"), scales)


@rule("TRT_MXFP8DequantizeLinear", domain=_TENSORRT, **_DEQUANTIZES)
def from_fp8_blocks(
    x: Tensor, scale: Tensor, *, block_size: int = 32, axis: int = -1, output_dtype: int = 1
) -> Tensor:
    unscaled = dequantize(x, scale, axis=axis, block_size=block_size)
    return unscaled._replace(dtype=from_code(output_dtype))
