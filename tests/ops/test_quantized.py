"""Quantized layers have the parameters and MACs of the float ones, in fewer bytes."""

import numpy as np
import pytest

import symcount
from tests.graphs import Builder
from tests.ops.observed import INT64, MICROSOFT, check

ZERO, SCALE = np.uint8(0), np.float32(0.1)


def codes(*shape):
    return np.ones(shape, np.uint8)


def scales(*shape):
    return np.full(shape, 0.1, np.float32)


def test_qdq_with_a_scale_for_each_channel():
    net = Builder()
    x = net.input("x", "b", 3, "h", "w")
    w = net.DequantizeLinear(codes(6, 3, 3, 3), scales(6), codes(6), axis=0)
    b = net.DequantizeLinear(np.ones(6, np.int32), scales(6), axis=0)
    ledger = check(net.model(net.Conv(x, w, b)), x=(2, 3, 5, 7), params=168, macs=2 * 15 * 162)
    assert ledger.stored_bytes["uint8"] == 162 + 6
    assert [(e.reason, e.elements) for e in ledger.excluded] == [("scale or zero point", 18)]


def test_qoperator_convolution_pool_and_product_with_a_quantized_bias():
    net, around = Builder(), (SCALE, ZERO)
    x = net.QuantizeLinear(net.input("x", "b", "h", "w", 3), *around)
    layout = {"domain": MICROSOFT, "channels_last": 1}
    weights = (codes(6, 3, 2, 2), scales(6), codes(6))
    y = net.QLinearConv(x, *around, *weights, *around, np.ones(6, np.int32), **layout)
    y = net.QLinearAveragePool(y, *around, *around, kernel_shape=[2, 2], **layout)
    y = net.QLinearConcat(*around, y, *around, y, *around, axis=1, domain=MICROSOFT)
    y = net.Flatten(net.QLinearGlobalAveragePool(y, *around, *around, **layout))
    y = net.QLinearMatMul(y, *around, codes(6, 4), *around, *around)
    y = net.QLinearAdd(y, *around, codes(4), *around, *around, domain=MICROSOFT)
    y = net.QGemm(y, *around, codes(2, 4), *around, np.ones(2, "i"), transB=1, domain=MICROSOFT)
    check(net.model(y), x=(1, 5, 6, 3), params=78 + 28 + 10, macs=20 * 72 + 24 + 8)


@pytest.mark.parametrize("columns", [1, 4])
def test_dynamic_quantization_keeps_its_scales_apart_from_its_bias(columns):
    net = Builder()
    x, scale, zero = net.DynamicQuantizeLinear(net.input("x", "b", 6), outputs=3)
    product = net.Cast(net.MatMulInteger(x, codes(6, columns), zero, ZERO), to=1)
    y = net.Add(net.Mul(product, net.Mul(scale, scales(columns))), net.weight(columns))
    ledger = check(net.model(y), x=(2, 6), params=7 * columns, macs=12 * columns)
    assert [layer.step.node.op for layer in ledger._data.layers if layer.parameters] == [
        "MatMulInteger"
    ]


def test_an_integer_product_may_get_its_bias_first_and_its_two_scales_in_turn():
    net = Builder()
    x, scale, zero = net.DynamicQuantizeLinear(net.input("x", "b", 6), outputs=3)
    product = net.Add(net.MatMulInteger(x, codes(6, 4), zero), np.full(4, 9, np.int32))
    y = net.Mul(net.Mul(net.Cast(product, to=1), scale), scales(4))
    check(net.model(y), x=(2, 6), params=28, macs=48)


def test_dynamically_quantized_lstm():
    net = Builder()
    x, around = net.input("x", "time", "batch", 5), (scales(1), codes(1))
    weights = codes(1, 5, 12), codes(1, 3, 12), net.weight(1, 24)
    y = net.DynamicQuantizeLSTM(
        x, *weights, "", "", "", "", *around, *around, hidden_size=3, domain=MICROSOFT
    )
    check(net.model(y), x=(7, 2, 5), params=96 + 24, macs=14 * 96)


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_packed_weights_count_without_the_padding_of_their_last_block(bits):
    net = Builder()
    stored = codes(8, 3, 2 * bits), scales(24), codes(8 * -(-3 * bits // 8))
    sizes = {"K": 40, "N": 8, "bits": bits, "block_size": 16}
    y = net.MatMulNBits(net.input("x", "b", 40), *stored, domain=MICROSOFT, **sizes)
    check(net.model(y), x=(3, 40), params=320, macs=960)
    (explained,) = symcount.load(net.model(y)).count(explain=True).to_dict()["explain"]
    assert explained["params"] == "n_in·n_out = 40·8 = 320"


def test_bitsandbytes_weights():
    net, sizes = Builder(), {"K": 32, "N": 4, "block_size": 64, "quant_type": 1}
    y = net.MatMulBnb4(net.input("x", "b", 32), codes(64), scales(2), domain=MICROSOFT, **sizes)
    check(net.model(y), x=(3, 32), params=128, macs=384)


def test_a_packed_embedding_that_is_also_the_output_layer_counts_once():
    net, blocks = Builder(), {"bits": 4, "block_size": 16, "domain": MICROSOFT}
    table, scale = net.constant(codes(10, 2, 8)), net.constant(scales(10, 2))
    ids = net.input("ids", "b", "s", dtype=INT64)
    x = net.GatherBlockQuantized(net.Reshape(table, [10, 16]), ids, scale, **blocks)
    y = net.MatMulNBits(x, table, scale, K=32, N=10, **blocks)
    check(net.model(y), ids=(2, 3), params=320, macs=6 * 320)
