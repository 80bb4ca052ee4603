"""Figures worked by hand or published, each from outside this package."""

import pytest
import sympy

import symcount
from tests.readers.spec.tools import conv, count, linear, spec

POOL = {"type": "max_pool", "kernel": 2}


@pytest.mark.parametrize(
    ("name", "params", "macs"),
    [
        ("tiny_cnn", [448, 4_640, 20_490], 442_368 + 1_179_648 + 20_480),
        ("gray_dnn", [1_025_000, 512_512, 131_328, 1_028], 1_668_096),
        ("gray_cnn", [320, 18_496, 295_040, 516], 3_669_632),
        ("mlp", [5_376, 2_570], 7_680),
        ("shared_mlp", [420, 400], 1_200),
    ],
)
def test_small_models_layer_by_layer(name, params, macs):
    ledger = symcount.load(name).count()
    assert [layer.cost.params for layer in ledger.layers if layer.cost.params] == params
    assert ledger.macs == macs


def test_a_variant_of_tiny_cnn():
    features = [conv(16, 5, padding=2), "relu", POOL, conv(32, 3, padding=1), "relu", POOL]
    ledger = count([1, 3, 32, 32], *features, "flatten", linear(1024), "relu", linear(10))
    assert (ledger.params, ledger.macs) == (2_114_282, 4_515_840)


def test_sharing_saves_parameters_and_no_macs():
    shared = symcount.load("shared_mlp").count().totals
    apart = count([1, 20], linear(20), linear(20, bias=False, frozen=True), linear(20)).totals
    assert (shared.trainable, shared.frozen, shared.macs) == (420, 400, 1_200)
    assert (apart.trainable, apart.frozen, apart.macs) == (840, 400, 1_200)


SEPARABLE = {"type": "separable_conv", "channels": 512, "norm": False}
BOTTLENECK = {"type": "bottleneck", "hidden": 128, "norm": False, "residual": False}


@pytest.mark.parametrize(
    ("shape", "layer", "weights", "with_biases"),
    [
        ([1, 784], linear(256), 200_704, 200_960),
        ([1, 3, 8, 8], conv(64, 3), 1_728, 1_792),
        ([1, 16, "H", "W"], conv(32, 1), 512, 544),
        ([1, 256, 8, 8], conv(512, 3), 1_179_648, 1_180_160),
        ([1, 256, 8, 8], SEPARABLE, 133_376, 134_144),
        ([1, 256, 8, 8], BOTTLENECK, 245_760, 246_528),
        ([1, 256, 8, 8], {"type": "squeeze_excite", "reduction": 16}, 8_192, 8_464),
        (
            [1, 3, 32, 32],
            {"type": "patch_embedding", "features": 768, "patch": 16},
            589_824,
            590_592,
        ),
    ],
)
def test_single_layers(shape, layer, weights, with_biases):
    totals = count(shape, layer).totals
    assert (totals.weights, totals.params) == (weights, with_biases)


def test_fused_qkv():
    ledger = count([1, 5, 768], {"type": "attention", "name": "a", "heads": 12, "fused": True})
    (qkv,) = (layer.cost for layer in ledger.layers if layer.name == "a.qkv_proj")
    assert (qkv.weights, qkv.params) == (1_769_472, 1_771_776)


def test_stride_and_pooling_halve_the_size():
    strided = conv(8, 3, stride=2, padding=1)
    assert count([1, 3, 64, 64], strided).outputs["output"] == (1, 8, 32, 32)
    assert count([1, 3, 64, 64], strided, POOL).outputs["output"] == (1, 8, 16, 16)


def formulas(shape, layer, *symbols):
    declared = {name: {"role": "width"} for name in symbols}
    return symcount.load(spec(shape, layer, symbols=declared)).formula()


def test_separable_over_standard_weights():
    keys = {"channels": "N", "kernel": "k", "bias": False}
    separable, standard = (
        formulas([1, "M", 99, 99], layer | keys, "M", "N", "k").params
        for layer in (SEPARABLE, {"type": "conv"})
    )
    n, k = sympy.symbols("N k")
    assert sympy.cancel(separable / standard - (1 / n + 1 / k**2)) == 0


def test_squeeze_excite_formula():
    c, r = sympy.symbols("C r")
    block = {"type": "squeeze_excite", "hidden": "C/r"}
    params = formulas([1, "C", 7, 7], block, "C", "r").params
    assert sympy.expand(params - (2 * c**2 / r + c / r + c)) == 0


@pytest.mark.parametrize(
    ("alpha", "pixels", "macs", "params"),
    [
        (1, 224, 568_740_352, 4_231_976),
        (0.75, 224, 325_400_448, 2_585_560),
        (0.5, 224, 149_497_088, 1_331_592),
        (0.25, 224, 41_030_272, 470_072),
        (1, 192, 418_121_728, 4_231_976),
        (1, 160, 290_675_200, 4_231_976),
        (1, 128, 186_400_768, 4_231_976),
    ],
)
def test_the_mobilenet_v1_table(alpha, pixels, macs, params):
    ledger = symcount.load("mobilenet_v1").count(alpha=alpha, H=pixels, W=pixels)
    assert (ledger.macs, ledger.params) == (macs, params)


def test_swins_formulas_for_global_and_windowed_attention():
    m, n, c = sympy.symbols("m n C")
    positions = 7 * m * 7 * n
    image = [1, "C", "7*m", "7*n"]
    everywhere = formulas(image, ["tokens", {"type": "attention", "heads": 3}], "C", "m", "n")
    windowed = formulas(image, {"type": "window_attention", "heads": 3}, "C", "m", "n")
    assert sympy.expand(everywhere.macs - 4 * positions * c**2 - 2 * positions**2 * c) == 0
    assert sympy.expand(windowed.macs - 4 * positions * c**2 - 2 * 7**2 * positions * c) == 0
    assert everywhere.at(C=96, m=8, n=8).macs == 2_003_828_736
    assert windowed.at(C=96, m=8, n=8).macs == 145_108_992


def test_gpt2_is_megatrons_formula_plus_a_final_norm(command):
    depth, d, vocabulary, positions = sympy.symbols("L d V P")
    megatron = 12 * depth * d**2 + 13 * depth * d + (vocabulary + positions) * d
    assert sympy.expand(symcount.load("gpt2").formula().params - megatron) == 2 * d
    assert "12·L·d² + 13·L·d + (V + P + 2)·d" in command("formula", "gpt2").out


@pytest.mark.parametrize(
    ("d", "depth", "billions"),
    [
        (2304, 24, 1.7), (3072, 30, 3.6), (4096, 36, 7.5), (6144, 40, 18.4), (8192, 48, 39.1),
        (10240, 60, 76.1), (12288, 80, 145.6), (16384, 96, 310.1), (20480, 105, 529.6),
        (25600, 128, 1008.0),
    ],
)  # fmt: skip
def test_the_megatron_table(d, depth, billions):
    params = symcount.load("gpt2").count(d=d, L=depth, V=51200, P=2048).params
    assert round((params - 2 * d) / 1e9, 1) == billions
