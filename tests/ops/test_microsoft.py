"""ONNX Runtime's fused operators."""

import numpy as np
import onnxruntime as ort
import pytest

from tests.graphs import Builder
from tests.ops.observed import INT32, MICROSOFT, check, check_node, count

OURS = {"domain": MICROSOFT}


def test_a_fused_bert_layer():
    net = Builder()
    ids = net.input("ids", "batch", "seq", dtype=INT32)
    tables = net.weight(20, 8), net.weight(16, 8), net.weight(2, 8)
    norm = net.weight(8), net.weight(8)
    x, mask = net.EmbedLayerNormalization(ids, ids, *tables, *norm, ids, outputs=2, **OURS)
    y = net.Attention(x, net.weight(8, 24), net.weight(24), mask, num_heads=2, **OURS)
    y = net.BiasGelu(y, net.weight(8), **OURS)
    made = net.SkipLayerNormalization(y, x, *(net.weight(8) for _ in "gbb"), outputs=4, **OURS)
    macs = 2 * 5 * (8 * 24 + 2 * 5 * 8)
    check(net.model(made[0], made[3], mask), ids=(2, 5), params=net.learned, macs=macs)


def test_attention_with_narrower_values():
    net = Builder()
    x, projection = net.input("x", "b", "s", 6), (net.weight(6, 20), net.weight(20))
    y = net.Attention(x, *projection, num_heads=2, qkv_hidden_sizes=[8, 8, 4], **OURS)
    check(net.model(y), x=(2, 5, 6), macs=2 * 5 * (120 + 5 * (8 + 4)))


def test_attention_with_a_stacked_cache():
    net = Builder()
    x, past = net.input("x", "b", "s", 8), net.input("past", 2, "b", 2, "past", 4)
    made = net.Attention(
        x, net.weight(8, 24), net.weight(24), "", past, num_heads=2, outputs=2, **OURS
    )
    check(net.model(*made), x=(1, 3, 8), past=(2, 1, 2, 4, 4), macs=3 * (192 + 7 * 16))


def test_multi_head_attention_across_sequences():
    net = Builder()
    q, k, v = net.input("q", "b", "s", 8), net.input("k", "b", "t", 8), net.input("v", "b", "t", 4)
    y = net.MultiHeadAttention(q, k, v, net.weight(20), num_heads=2, **OURS)
    check(net.model(y), q=(2, 3, 8), k=(2, 5, 8), v=(2, 5, 4), params=20, macs=2 * 3 * 5 * 12)


def test_multi_head_attention_with_a_cache():
    net = Builder()
    q, past = net.input("q", "b", "s", 8), net.input("past", "b", 2, "past", 4)
    made = net.MultiHeadAttention(q, q, q, "", "", "", past, past, num_heads=2, outputs=3, **OURS)
    check(net.model(*made), q=(2, 3, 8), past=(2, 2, 5, 4), macs=2 * 3 * 8 * 16)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(("cached", "keys"), [(4, 5), (12, 12)], ids=["growing", "buffer"])
def test_group_query_attention(packed, cached, keys):
    net = Builder()
    x, mask = net.input("x", 1, "seq", 8), net.input("mask", "total")
    past = net.input("past", 1, 2, "past", 16)
    widths = [128] if packed else [64, 32, 32]
    q, k, v = [*(net.MatMul(x, net.weight(8, n)) for n in widths), "", ""][:3]
    total = net.Cast(net.Shape(mask), to=INT32)
    lengths = net.Sub(total, np.int32(1)), net.Squeeze(total)
    tables = [np.ones((32, 8), "f")] * 2
    heads = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1}
    made = net.GroupQueryAttention(
        q, k, v, past, past, *lengths, *tables, outputs=3, **heads, **OURS
    )
    sizes = {"x": (1, 1, 8), "mask": (5,), "past": (1, 2, cached, 16)}
    check(net.model(*made), params=8 * 128, macs=8 * 128 + 2 * 64 * keys, **sizes)


def test_relative_position_bias_has_a_column_for_each_head():
    net = Builder()
    length = net.Shape(net.input("x", "seq"))
    bias = net.RelativePositionBias(net.weight(32, 6), length, length, max_distance=128, **OURS)
    assert count(net.model(bias), x=(5,)).outputs == {bias: (1, 6, 5, 5)}  # it has no CPU kernel


def test_linear_attention_writes_recalls_and_reads_its_state():
    net, heads = Builder(), {"q_num_heads": 4, "kv_num_heads": 2}
    q, k, v, gate = (
        net.MatMul(net.input(f"x{n}", 2, 5, 1), net.weight(1, n)) for n in (16, 8, 6, 2)
    )
    made = net.LinearAttention(q, k, v, "", gate, gate, outputs=2, **heads, **OURS)
    check(net.model(*made), params=32, macs=10 * (32 + (2 + 2 + 4) * 4 * 3))


@pytest.mark.parametrize(("shape", "channels_last"), [((2, 4, 7), 0), ((2, 7, 4), 1)])
def test_causal_convolution_in_either_layout(shape, channels_last):
    attrs = {"channels_last": channels_last, "dilation": 2, "outputs": 2, **OURS}
    ledger = check_node("CausalConvWithState", shape, np.ones((4, 1, 3), "f"), **attrs)
    assert (ledger.params, ledger.macs) == (12, 14 * 12)


@pytest.mark.parametrize(
    ("op", "operands"),
    [
        ("Inverse", []),
        ("ExpandDims", [np.int32(-1)]),
        ("GatherND", [[[0, 0]]]),
        ("FastGelu", [np.ones(1, "f")]),
        ("SkipSimplifiedLayerNormalization", ["x", np.ones(1, "f")]),
        ("DynamicQuantizeMatMul", [np.ones((1, 4), np.int8), np.ones(4, "f")]),
        ("GatedAdd", ["x", "x"]),
    ],
)
def test_small_operators(op, operands):
    check_node(op, (2, 1, 1), *operands, **OURS)


def test_rotary_tables_are_not_parameters():
    table = np.ones((16, 2), "f")
    assert check_node("RotaryEmbedding", (2, 3, 8), [0], table, table, **OURS).params == 0


@pytest.mark.parametrize("quantized", [False, True])
def test_a_mixture_holds_every_expert_and_runs_k(quantized):
    net, attrs = Builder(), {"k": 2, "activation_type": "swiglu", "swiglu_fusion": 1, **OURS}
    x = net.input("x", "tokens", 32)
    router = net.MatMul(x, net.weight(32, 8))
    if quantized:
        up = np.ones((8, 32, 16), np.uint8), np.ones((8, 32), "f")
        down = np.ones((8, 32, 8), np.uint8), np.ones((8, 32), "f")
        y = net.QMoE(x, router, *up, "", *down, expert_weight_bits=4, **attrs)
    else:
        y = net.MoE(x, router, net.weight(8, 32, 32), "", net.weight(8, 32, 16), **attrs)
    expert = 3 * 16 * 32
    ledger = check(net.model(y), x=(5, 32), params=256 + 8 * expert, macs=5 * (256 + 2 * expert))
    assert ledger.totals.active == 256 + 2 * expert


@pytest.mark.parametrize(
    ("shape", "other", "attrs"),
    [
        ((2, 5, 3), (2, 4, 5), {"transA": 1, "transB": 1}),
        ((3, 2, 5), (2, 5, 4), {"transBatchA": 1}),
        ((5, 2, 3), (5, 2, 4), {"transA": 1, "transBatchA": 1, "transBatchB": 1}),
    ],
)
def test_fused_matmul_transposes(shape, other, attrs):
    ledger = check_node("FusedMatMul", shape, np.ones(other, "f"), **attrs, **OURS)
    assert ledger.macs == 2 * 3 * 5 * 4


@pytest.mark.parametrize("level", ["ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL"])
def test_a_model_that_the_runtime_optimized_counts_as_before(level, tmp_path):
    import onnx

    net = Builder()
    x = net.Relu(net.Conv(net.input("x", "b", 16, "h", "w"), net.weight(32, 16, 3, 3)))
    x = net.Add(x, net.Conv(x, net.weight(32, 32, 1, 1), net.weight(32)))
    x = net.Flatten(net.GlobalAveragePool(net.MaxPool(x, kernel_shape=[2, 2])))
    model = net.model(net.Relu(net.Gemm(x, net.weight(32, 4), net.weight(4))))
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "o.onnx"), 4
    ort.InferenceSession(model.SerializeToString(), options)
    optimized = onnx.load(tmp_path / "o.onnx")
    assert any(node.domain for node in optimized.graph.node)
    shape = (2, 16, 7, 9)
    check(optimized, x=shape, params=net.learned, macs=count(model, x=shape).macs)
