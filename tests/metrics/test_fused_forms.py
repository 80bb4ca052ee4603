"""Every fused, quantized and channels-last operator measures as its plain form."""
# ruff: noqa: E501  (a table, one operator a line)

import numpy as np
import pytest
from onnx import TensorProto

import symcount
from symcount.metrics.registry import METRICS
from symcount.ops import registered
from tests.graphs import Builder

OURS = {"domain": "com.microsoft"}
BLOCKED = {"domain": "com.microsoft.nchwc"}
# Fusing exists to move and hold fewer bytes, and quantizing to make them smaller.
TRAFFIC = {"bytes_moved", "intensity", "peak_activations", "peak_memory", "training_memory"}
BYTES = TRAFFIC | {"weight_bytes", "saved_activations", "decode_bytes"}
SCALES = {"training_memory"}  # which holds them as buffers
SCALE, ZERO = np.float32(0.5), np.uint8(0)
Q = (SCALE, ZERO)
IMAGE, LAST, TOKENS, ROWS = (2, 8, 9, 9), (2, 9, 9, 8), (2, 5, 32), (5, 32)
WINDOW = {"kernel_shape": [3, 3], "strides": [2, 2]}
STEP = {"strides": [2, 2]}


def codes(*shape):
    return np.random.default_rng(0).integers(0, 255, shape, np.uint8)


def conv(n, x, bias=True):
    return n.Conv(x, n.weight(4, 8, 3, 3), *[n.weight(4)] if bias else [], **STEP)


def dense(n, x):
    return n.MatMul(x, n.weight(32, 16))


def biased(n, x, width=32):
    return n.Add(x, n.weight(width))


def gemm(n, x):
    return n.Gemm(x, n.weight(32, 16), n.weight(16))


def layer_norm(n, x):
    return n.LayerNormalization(x, n.weight(32), n.weight(32))


def attention(n, x, kv_heads=4, **attrs):
    keys, values = (n.MatMul(x, n.weight(32, 8 * kv_heads)) for _ in "kv")
    return n.Attention(x, keys, values, q_num_heads=4, kv_num_heads=kv_heads, **attrs)


def projected(n, x, kv_heads=4):
    return x, *(n.MatMul(x, n.weight(32, 8 * kv_heads)) for _ in "kv")


def packed_projection(n, x):
    parts = n.Split(biased(n, n.MatMul(x, n.weight(32, 96)), 96), axis=2, num_outputs=3, outputs=3)
    return n.Attention(*parts, q_num_heads=4, kv_num_heads=4, is_causal=1)


def group_query(n, x):
    lengths = np.array([4, 4], np.int32), np.int32(5)
    attrs = {"num_heads": 4, "kv_num_heads": 2, "local_window_size": 3}
    return n.GroupQueryAttention(*projected(n, x, 2), "", "", *lengths, **attrs, **OURS)


def lstm(n, x):
    return n.LSTM(x, n.weight(1, 24, 32), n.weight(1, 24, 6), hidden_size=6)


def quantized_lstm(n, x):
    given = codes(1, 32, 24), codes(1, 6, 24), *[""] * 5, *Q, *Q
    return n.DynamicQuantizeLSTM(x, *given, hidden_size=6, **OURS)


def group_norm(n, x):
    return n.GroupNormalization(x, n.weight(8), n.weight(8), num_groups=2)


def rotation(n):
    return np.ones((5, 4), "f"), np.ones((5, 4), "f")


POSITIONS = np.zeros((2, 5), np.int64)
# For each operator: its input's shape, its use, its plain form, and the metrics that may differ.
# fmt: off
FORMS = {
    "FusedConv": (IMAGE, lambda n, x: n.FusedConv(x, n.weight(4, 8, 3, 3), n.weight(4), activation="Relu", **STEP, **OURS), lambda n, x: n.Relu(conv(n, x)), TRAFFIC),
    "NhwcConv": (LAST, lambda n, x: n.NhwcConv(x, n.weight(4, 3, 3, 8), n.weight(4), **STEP, **OURS), conv, ()),
    "NhwcFusedConv": (LAST, lambda n, x: n.NhwcFusedConv(x, n.weight(4, 3, 3, 8), n.weight(4), activation="HardSigmoid", **STEP, **OURS), lambda n, x: n.HardSigmoid(conv(n, x)), TRAFFIC),
    "NhwcMaxPool": (LAST, lambda n, x: n.NhwcMaxPool(x, **WINDOW, **OURS), lambda n, x: n.MaxPool(x, **WINDOW), ()),
    "Conv": (IMAGE, lambda n, x: n.Conv(x, n.weight(4, 8, 3, 3), n.weight(4), **STEP, **BLOCKED), conv, ()),
    "MaxPool": (IMAGE, lambda n, x: n.MaxPool(x, **WINDOW, **BLOCKED), lambda n, x: n.MaxPool(x, **WINDOW), ()),
    "AveragePool": (IMAGE, lambda n, x: n.AveragePool(x, **WINDOW, **BLOCKED), lambda n, x: n.AveragePool(x, **WINDOW), ()),
    "GlobalMaxPool": (IMAGE, lambda n, x: n.GlobalMaxPool(x, **BLOCKED), lambda n, x: n.GlobalMaxPool(x), ()),
    "GlobalAveragePool": (IMAGE, lambda n, x: n.GlobalAveragePool(x, **BLOCKED), lambda n, x: n.GlobalAveragePool(x), ()),
    "Upsample": (IMAGE, lambda n, x: n.Upsample(x, scales=[1, 1, 2, 2], **BLOCKED), lambda n, x: n.Resize(x, "", [1.0, 1.0, 2.0, 2.0]), TRAFFIC),
    "QLinearConv": (IMAGE, lambda n, x: n.QLinearConv(x, *Q, codes(4, 8, 3, 3), *Q, *Q, **STEP), lambda n, x: conv(n, x, bias=False), BYTES),
    "QLinearConv, channels last": (LAST, lambda n, x: n.QLinearConv(x, *Q, codes(4, 8, 3, 3), *Q, *Q, channels_last=1, **STEP, **OURS), lambda n, x: conv(n, x, bias=False), BYTES),
    "ConvInteger": (IMAGE, lambda n, x: n.ConvInteger(x, codes(4, 8, 3, 3), ZERO, ZERO, **STEP), lambda n, x: conv(n, x, bias=False), BYTES),
    "QLinearAveragePool": (LAST, lambda n, x: n.QLinearAveragePool(x, *Q, *Q, channels_last=1, **WINDOW, **OURS), lambda n, x: n.AveragePool(x, **WINDOW), SCALES),
    "QLinearGlobalAveragePool": (LAST, lambda n, x: n.QLinearGlobalAveragePool(x, *Q, *Q, channels_last=1, **OURS), lambda n, x: n.GlobalAveragePool(x), SCALES),
    "GroupNorm": (LAST, lambda n, x: n.GroupNorm(x, n.weight(8), n.weight(8), groups=2, activation=1, **OURS), lambda n, x: n.Swish(group_norm(n, x)), TRAFFIC),
    "SkipGroupNorm": (LAST, lambda n, x: n.SkipGroupNorm(x, n.weight(8), n.weight(8), x, groups=2, **OURS), lambda n, x: group_norm(n, n.Add(x, x)), TRAFFIC),
    "FusedGemm": (ROWS, lambda n, x: n.FusedGemm(x, n.weight(32, 16), n.weight(16), activation="Tanh", **OURS), lambda n, x: n.Tanh(gemm(n, x)), TRAFFIC),
    "GemmFloat8": (ROWS, lambda n, x: n.GemmFloat8(x, n.weight(32, 16), n.weight(16), **OURS), gemm, ()),
    "QGemm": (ROWS, lambda n, x: n.QGemm(x, *Q, codes(32, 16), *Q, n.weight(16), **OURS), gemm, BYTES),
    "FusedMatMul": (TOKENS, lambda n, x: n.FusedMatMul(x, n.weight(16, 32), transB=1, **OURS), dense, ()),
    "TransposeMatMul": (TOKENS, lambda n, x: n.TransposeMatMul(x, n.weight(16, 32), transB=1, **OURS), dense, ()),
    "FusedMatMulActivation": (TOKENS, lambda n, x: n.FusedMatMulActivation(x, n.weight(32, 16), activation="Relu", **OURS), lambda n, x: n.Relu(dense(n, x)), TRAFFIC),
    "GemmFastGelu": (TOKENS, lambda n, x: n.GemmFastGelu(x, n.weight(32, 16), n.weight(16), **OURS), lambda n, x: n.Gelu(biased(n, dense(n, x), 16), approximate="tanh"), TRAFFIC),
    "QLinearMatMul": (TOKENS, lambda n, x: n.QLinearMatMul(x, *Q, codes(32, 16), *Q, *Q), dense, BYTES),
    "MatMulInteger": (TOKENS, lambda n, x: n.MatMulInteger(x, codes(32, 16), ZERO, ZERO), dense, BYTES),
    "MatMulInteger16": (TOKENS, lambda n, x: n.MatMulInteger16(x, codes(32, 16), **OURS), dense, BYTES),
    "DynamicQuantizeMatMul": (TOKENS, lambda n, x: n.DynamicQuantizeMatMul(x, codes(32, 16), *Q, **OURS), dense, BYTES),
    "MatMulIntegerToFloat": (TOKENS, lambda n, x: n.MatMulIntegerToFloat(x, codes(32, 16), SCALE, SCALE, **OURS), dense, BYTES),
    "MatMulNBits": (TOKENS, lambda n, x: n.MatMulNBits(x, codes(16, 2, 8), np.ones((16, 2), "f"), K=32, N=16, block_size=16, **OURS), dense, BYTES),
    "MatMulBnb4": (TOKENS, lambda n, x: n.MatMulBnb4(x, codes(256), np.ones(32, "f"), K=32, N=16, block_size=16, **OURS), dense, BYTES),
    "MatMulBlockQuantizedFp8Weight": (TOKENS, lambda n, x: n.MatMulBlockQuantizedFp8Weight(x, codes(16, 32), np.ones((16, 1), "f"), **OURS), dense, BYTES),
    "MatMulBlockQuantizedFp4Weight": (TOKENS, lambda n, x: n.MatMulBlockQuantizedFp4Weight(x, codes(16, 16), np.ones((16, 2), "f"), **OURS), dense, BYTES),
    "DynamicQuantizeLSTM": (TOKENS, quantized_lstm, lstm, BYTES),
    "Gelu": (TOKENS, lambda n, x: n.Gelu(x, **OURS), lambda n, x: n.Gelu(x), ()),
    "QuickGelu": (TOKENS, lambda n, x: n.QuickGelu(x, alpha=1.0, **OURS), lambda n, x: n.Swish(x), ()),
    "BiasGelu": (TOKENS, lambda n, x: n.BiasGelu(x, n.weight(32), **OURS), lambda n, x: n.Gelu(biased(n, x)), TRAFFIC),
    "FastGelu": (TOKENS, lambda n, x: n.FastGelu(x, n.weight(32), **OURS), lambda n, x: n.Gelu(biased(n, x), approximate="tanh"), TRAFFIC),
    "BiasAdd": (TOKENS, lambda n, x: n.BiasAdd(x, n.weight(32), x, **OURS), lambda n, x: n.Add(biased(n, x), x), TRAFFIC),
    "BiasDropout": (TOKENS, lambda n, x: n.BiasDropout(x, n.weight(32), x, 0.1, **OURS), lambda n, x: n.Add(biased(n, x), x), TRAFFIC),
    "BiasSoftmax": (TOKENS, lambda n, x: n.BiasSoftmax(x, x, **OURS), lambda n, x: n.Softmax(n.Add(x, x)), TRAFFIC),
    "BiasSplitGelu": (TOKENS, lambda n, x: n.BiasSplitGelu(x, n.weight(32), **OURS), lambda n, x: gated(n, n.Gelu, biased(n, x)), TRAFFIC),
    "SwiGLU": (TOKENS, lambda n, x: n.SwiGLU(x, **OURS), lambda n, x: gated(n, n.Swish, x), TRAFFIC),
    "GatedAdd": (TOKENS, lambda n, x: n.GatedAdd(x, x, n.ReduceMean(x, [2]), **OURS), lambda n, x: n.Add(x, n.Mul(x, n.ReduceMean(x, [2]))), TRAFFIC),
    "SimplifiedLayerNormalization": (TOKENS, lambda n, x: n.SimplifiedLayerNormalization(x, n.weight(32)), lambda n, x: n.RMSNormalization(x, n.weight(32)), ()),
    "SkipLayerNormalization": (TOKENS, lambda n, x: n.SkipLayerNormalization(x, x, n.weight(32), n.weight(32), n.weight(32), **OURS), lambda n, x: layer_norm(n, n.Add(biased(n, x), x)), TRAFFIC),
    "SkipSimplifiedLayerNormalization": (TOKENS, lambda n, x: n.SkipSimplifiedLayerNormalization(x, x, n.weight(32), **OURS), lambda n, x: n.RMSNormalization(n.Add(x, x), n.weight(32)), TRAFFIC),
    "GatedRMSNorm": (TOKENS, lambda n, x: n.GatedRMSNorm(x, n.weight(32), n.Neg(x), **OURS), lambda n, x: n.Mul(n.RMSNormalization(x, n.weight(32)), n.Swish(n.Neg(x))), TRAFFIC),
    "QLinearAdd": (TOKENS, lambda n, x: n.QLinearAdd(x, *Q, x, *Q, *Q, **OURS), lambda n, x: n.Add(x, x), SCALES),
    "QLinearMul": (TOKENS, lambda n, x: n.QLinearMul(x, *Q, x, *Q, *Q, **OURS), lambda n, x: n.Mul(x, x), SCALES),
    "QLinearWhere": (TOKENS, lambda n, x: n.QLinearWhere(n.IsNaN(x), x, *Q, x, *Q, *Q, **OURS), lambda n, x: n.Where(n.IsNaN(x), x, x), SCALES),
    "QLinearSigmoid": (TOKENS, lambda n, x: n.QLinearSigmoid(x, *Q, *Q, **OURS), lambda n, x: n.Sigmoid(x), SCALES),
    "QLinearLeakyRelu": (TOKENS, lambda n, x: n.QLinearLeakyRelu(x, *Q, *Q, **OURS), lambda n, x: n.LeakyRelu(x), SCALES),
    "QLinearSoftmax": (TOKENS, lambda n, x: n.QLinearSoftmax(x, *Q, *Q, **OURS), lambda n, x: n.Softmax(x), SCALES),
    "QLinearReduceMean": (TOKENS, lambda n, x: n.QLinearReduceMean(x, *Q, *Q, axes=[1], **OURS), lambda n, x: n.ReduceMean(x, [1]), SCALES),
    "QLinearConcat": (TOKENS, lambda n, x: n.QLinearConcat(*Q, x, *Q, x, *Q, axis=1, **OURS), lambda n, x: n.Concat(x, x, axis=1), SCALES),
    "RotaryEmbedding": (TOKENS, lambda n, x: n.RotaryEmbedding(x, POSITIONS, *rotation(n), num_heads=4, **OURS), lambda n, x: n.RotaryEmbedding(x, *rotation(n), POSITIONS, num_heads=4), ()),
    "MultiHeadAttention": (TOKENS, lambda n, x: n.MultiHeadAttention(*projected(n, x), num_heads=4, unidirectional=1, **OURS), lambda n, x: attention(n, x, is_causal=1), ()),
    "DecoderMaskedMultiHeadAttention": (TOKENS, lambda n, x: n.DecoderMaskedMultiHeadAttention(*projected(n, x), num_heads=4, **OURS), attention, ()),
    "GroupQueryAttention": (TOKENS, group_query, lambda n, x: attention(n, x, 2, is_causal=1, left_window_size=2), TRAFFIC),
    "Attention": (TOKENS, lambda n, x: n.Attention(x, n.weight(32, 96), n.weight(96), num_heads=4, unidirectional=1, **OURS), packed_projection, TRAFFIC),
    "QAttention": (TOKENS, lambda n, x: n.QAttention(x, codes(32, 96), n.weight(96), SCALE, SCALE, num_heads=4, unidirectional=1, **OURS), packed_projection, BYTES),
}
# fmt: on
# Operators with a form of their own, or with no plain one, and those that other tests compare.
ELSEWHERE = """
    CDist CausalConvWithState CropAndResize DequantizeLinear ExpandDims GatedDeltaNet GatherND
    GridSample Inverse LinearAttention LinearAttentionGate MRotaryEmbedding PackedAttention
    PackedMultiHeadAttention PagedAttention QuantizeLinear Range RelativePositionBias RemovePadding
    ReorderInput ReorderOutput RestorePadding SparseAttention Tokenizer Trilu Unique
    EmbedLayerNormalization QEmbedLayerNormalization GatherBlockQuantized MoE QMoE
"""


def gated(n, activation, x):
    gate, value = n.Split(x, axis=2, num_outputs=2, outputs=2)
    return n.Mul(activation(gate), value)


def measures(shape, layers, exempt=(), dtype=TensorProto.FLOAT):
    net = Builder(25)
    x = net.input("x", *shape, dtype=dtype)
    if dtype == TensorProto.FLOAT:  # something to train before it, so that it needs gradients
        x = net.PRelu(x, net.weight(1))
    meter = symcount.load(net.model(layers(net, x))).meter()
    return {name: meter.size(name) for name in METRICS if name not in exempt}


@pytest.mark.parametrize("name", FORMS)
def test_it_measures_as_its_plain_form(name):
    shape, fused, plain, exempt = FORMS[name]
    plain_shape = IMAGE if shape == LAST else shape
    assert measures(shape, fused, exempt) == measures(plain_shape, plain, exempt)


def test_no_operator_of_onnx_runtime_is_left_out():
    ours = {op for domain, op in registered() if domain.startswith("com.microsoft")}
    assert ours <= {*FORMS, *ELSEWHERE.split()}


def test_embeddings_with_their_norm():
    def fused(n, ids):
        given = n.weight(20, 32), n.weight(5, 32), "", n.weight(32), n.weight(32)
        return n.EmbedLayerNormalization(ids, "", *given, **OURS)

    def quantized(n, ids):
        given = codes(20, 32), codes(5, 32), "", codes(32), codes(32), "", *[SCALE] * 5
        return n.QEmbedLayerNormalization(ids, "", *given, **OURS)

    def plain(n, ids):
        return layer_norm(n, n.Add(n.Gather(n.weight(20, 32), ids), n.weight(5, 32)))

    def of(layers, exempt):
        return measures((2, 5), layers, exempt, TensorProto.INT32)

    assert of(fused, TRAFFIC) == of(plain, TRAFFIC)
    assert of(quantized, BYTES) == of(plain, BYTES)


def test_a_quantized_embedding():
    def packed(n, ids):
        return n.GatherBlockQuantized(codes(20, 16), ids, np.ones((20, 1), "f"), **OURS)

    def plain(n, ids):
        return n.Gather(n.weight(20, 32), ids)

    exempt = BYTES - {"saved_activations"}
    found = [measures((2, 5), layers, exempt, TensorProto.INT64) for layers in (packed, plain)]
    assert found[0] == found[1]


def test_fused_experts():
    def fused(n, x):
        router = n.MatMul(x, n.weight(32, 4))
        return n.MoE(x, router, n.weight(4, 16, 32), "", n.weight(4, 32, 16), k=2, **OURS)

    def quantized(n, x):
        matrices = (
            codes(4, 16, 16),
            np.ones((4, 16), "f"),
            "",
            codes(4, 32, 8),
            np.ones((4, 32), "f"),
        )
        return n.QMoE(x, n.MatMul(x, n.weight(32, 4)), *matrices, k=2, **OURS)

    def plain(n, x):
        gates, chosen = n.TopK(n.MatMul(x, n.weight(32, 4)), [2], outputs=2)
        inner = n.Gelu(n.MatMul(n.Unsqueeze(x, [1, 2]), n.Gather(n.weight(4, 32, 16), chosen)))
        answers = n.MatMul(inner, n.Gather(n.weight(4, 16, 32), chosen))
        return n.ReduceSum(n.Mul(answers, n.Unsqueeze(gates, [2, 3])), [1, 2], keepdims=0)

    routing = {"elementwise", "saved_activations"}  # a fused mixture's choice of experts is free
    assert measures(ROWS, fused, TRAFFIC | routing) == measures(ROWS, plain, TRAFFIC | routing)
    assert measures(ROWS, quantized, BYTES) == measures(ROWS, fused, BYTES)
