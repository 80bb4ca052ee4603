"""An export's weights against a checkpoint's, also as ONNX Runtime's tools change them."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime import quantization

import symcount
from tests.graphs import Builder
from tests.runtime.transformers import Transformer, save_checkpoint
from tests.runtime.verify.test_against import optimized

WEIGHTS = Transformer().weights


@pytest.fixture
def against(tmp_path):
    def verify(model, weights=WEIGHTS):
        path = save_checkpoint(tmp_path / "model.safetensors", weights)
        verdict = symcount.load(model).verify(against=path)
        return [f for f in verdict.findings if f.kind != "duplicate-weight"]

    return verify


def test_transposed_and_fused_weights_are_found(against, tmp_path):
    assert against(Transformer().model) == []
    fused = dict(WEIGHTS)
    for name in (name for name in WEIGHTS if "q_proj" in name):
        parts = [fused.pop(name.replace("q_", f"{letter}_")) for letter in "qkv"]
        fused[name.replace("q_", "qkv_")] = np.concatenate(parts)
    assert against(Transformer().model, fused) == []
    assert against(Transformer(loaded=swapped("1.k_proj", "1.v_proj")).model, fused)
    as_conv1d = {n: w.T.copy() if "layers" in n else w for n, w in WEIGHTS.items()}
    assert against(optimized(Transformer().model, tmp_path / "opt.onnx"), as_conv1d) == []


@pytest.mark.parametrize("name", ["layers.1.fc1.weight", "layers.2.out_proj.bias", "norm.weight"])
@pytest.mark.parametrize("change", [lambda w: w * 1.001, lambda w: np.sin(w * 99), np.zeros_like])
def test_one_wrong_tensor_is_named(against, name, change):
    (finding,) = against(Transformer(loaded={name: change(WEIGHTS[name])}).model)
    assert finding.severity == "error" and name in finding.message


def test_stale_weights_are_one_finding(against):
    random = np.random.default_rng(0)
    stale = {n: w * random.normal(1, 0.01, w.shape).astype(w.dtype) for n, w in WEIGHTS.items()}
    (finding,) = against(Transformer(loaded=stale).model)
    assert finding.kind == "weights" and "layers differ" in finding.message


def swapped(first, second):
    pairs = [(name, name.replace(first, second)) for name in WEIGHTS if first in name]
    return {a: WEIGHTS[b] for pair in pairs for a, b in (pair, pair[::-1])}


@pytest.mark.parametrize("scopes", [True, False])
@pytest.mark.parametrize(
    "loaded",
    [
        {"layers.1.out_proj.weight": WEIGHTS["layers.1.out_proj.weight"].T},
        {"layers.1.v_proj.weight": WEIGHTS["layers.1.k_proj.weight"]},
        swapped("layers.1.k_proj", "layers.1.v_proj"),
        swapped("layers.0.", "layers.1."),
    ],
)
def test_the_right_values_in_the_wrong_place_are_an_error(against, loaded, scopes):
    findings = against(Transformer(loaded=loaded, scopes=scopes).model)
    assert {(finding.severity, finding.kind) for finding in findings} == {("error", "weights")}


def test_buffers_a_pooler_and_rounding_are_no_faults_but_a_lost_block_is(against):
    extra = {
        "layers.0.attention.bias": np.tril(np.ones((1, 1, 8, 8), np.uint8)),
        "layers.0.gate.e_score_correction_bias": np.float32([1, 2, 3]),
        "pooler.dense.weight": WEIGHTS["layers.0.fc1.weight"] + 1,
    }
    half = {name: weight.astype(np.float16) for name, weight in WEIGHTS.items()}
    assert against(Transformer().model, half | extra) == []
    block = {n.replace(".2.", ".3."): w + 1 for n, w in WEIGHTS.items() if ".2." in n}
    (finding,) = against(Transformer().model, WEIGHTS | block)
    assert "1 block like layers.3" in finding.message


def test_a_head_that_was_tied_by_mistake_is_an_error(against):
    (finding,) = against(
        Transformer().model, WEIGHTS | {"lm_head.weight": WEIGHTS["embed_tokens.weight"] + 1}
    )
    assert finding.severity == "error" and "lm_head.weight" in finding.message


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self._feeds = iter([{"x": np.random.default_rng(0).random((4, 3, 8, 8), np.float32)}])

    def get_next(self):
        return next(self._feeds, None)


def convolution():
    """With a BatchNorm whose scales have both signs."""
    random, net = np.random.default_rng(0), Builder()
    shapes = {"conv.weight": (8, 3, 3, 3), "conv.bias": 8, "bn.weight": 8, "bn.bias": 8}
    shapes |= {"bn.running_mean": 8, "bn.running_var": 8, "out.weight": (4, 8, 1, 1)}
    weights = {
        name: random.normal(0, 1, shape).astype(np.float32) for name, shape in shapes.items()
    }
    weights["bn.running_var"] **= 2
    kernel, bias, *norm, out = weights.values()
    x = net.Conv(net.input("x", "batch", 3, 8, 8), kernel, bias, name="conv")
    y = net.Conv(net.Relu(net.BatchNormalization(x, *norm, epsilon=1e-3)), out)
    return onnx.shape_inference.infer_shapes(net.model(y)), weights


def test_a_folded_batch_norm_is_compared_with_its_statistics(against, tmp_path):
    model, weights = convolution()
    folded = optimized(model, tmp_path / "folded.onnx")
    assert against(folded, weights) == against(model, weights) == []
    for name in ("bn.running_mean", "bn.running_var", "conv.bias"):
        assert against(folded, weights | {name: weights[name] * 1.1})[0].severity == "error"


def with_wrong_scale(path):
    model = onnx.load(path)
    codes = next(t.name for t in model.graph.initializer if len(t.dims) > 1 and t.data_type != 1)
    stem = codes.removesuffix("_quantized").removesuffix("_Q4")
    scale = next(t for t in model.graph.initializer if t.name.startswith(f"{stem}_scale"))
    scale.CopyFrom(numpy_helper.from_array(np.array(4 * numpy_helper.to_array(scale)), scale.name))
    return model


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_quantized_weights_are_compared_to_their_step(against, tmp_path, form, per_channel):
    path = tmp_path / "int8.onnx"
    if form == "dynamic":
        model, weights = onnx.shape_inference.infer_shapes(Transformer().model), WEIGHTS
        quantization.quantize_dynamic(model, path, per_channel=per_channel)
    else:
        model, weights = convolution()
        folded, kind = optimized(model, tmp_path / "folded.onnx"), quantization.QuantFormat[form]
        quantization.quantize_static(folded, path, Calibration(), kind, per_channel=per_channel)
    assert against(path, weights) == []
    assert "weights" in [finding.kind for finding in against(with_wrong_scale(path), weights)]


@pytest.mark.parametrize("scale", [1, 2])
def test_weights_of_four_bits_are_unpacked(against, scale):
    """The codes and their packing are as the documentation of MatMulNBits has them."""
    weight = np.random.default_rng(0).normal(0, 1, (8, 2, 16)).astype(np.float32)
    scales = np.abs(weight).max(2) / 7
    codes = (np.rint(weight / scales[..., None]) + 8).astype(np.uint8)
    net, packed = Builder(), codes[..., ::2] | codes[..., 1::2] << 4
    sizes = {"K": 32, "N": 8, "bits": 4, "block_size": 16}
    y = net.MatMulNBits(
        net.input("x", 1, 32), packed, scale * scales, domain="com.microsoft", **sizes
    )
    assert bool(against(net.model(y), {"fc.weight": weight.reshape(8, 32)})) == (scale != 1)


def test_shards_are_read_through_their_index(tmp_path):
    names = {name: f"part{number % 2}.safetensors" for number, name in enumerate(WEIGHTS)}
    for shard in set(names.values()):
        save_checkpoint(tmp_path / shard, {n: w for n, w in WEIGHTS.items() if names[n] == shard})
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": names}))
    verdict = symcount.load(Transformer().model).verify(against=tmp_path)
    assert verdict.ok and [*verdict.compared.values()] == [["architecture", "weights"]]


def test_weights_that_cannot_be_compared_are_never_a_pass(against, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(Transformer().model, path, save_as_external_data=True, location="gone")
    (tmp_path / "gone").unlink()
    assert [finding.kind for finding in against(path)] == ["not-compared"]
    packed = WEIGHTS | {"layers.0.fc1.qweight": np.zeros((2, 24), np.int32)}
    assert [finding.kind for finding in against(Transformer().model, packed)] == ["not-compared"]
