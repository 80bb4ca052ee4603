"""Files as PyTorch's two exporters write them. Expected counts are the modules' own."""

import numpy as np
import onnxruntime as ort
import pytest
from onnx import helper, numpy_helper

import symcount
from tests.graphs import Builder
from tests.ops.observed import count

WIDTH = 8
NORM, LINEAR = 2 * WIDTH, WIDTH * WIDTH


def store(net, name, values):
    net.initializers.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
    return name


def alias(net, name, kept):
    net.nodes.append(helper.make_node("Identity", [kept], [name], name=f"Identity_{name}"))
    return name


def annotate(proto, **entries):
    for key, value in entries.items():
        proto.metadata_props.add(key=key, value=value)


def torchscript(net, y):
    model = net.model(y)
    model.producer_name = "pytorch"
    return model


def untrained_torchscript(blocks, *, shared=False):
    net = Builder()
    x = net.input("x", 1, 3, WIDTH)
    first = store(net, "h.0.ln.weight", [1] * WIDTH), store(net, "h.0.ln.bias", [0] * WIDTH)
    weight = store(net, "onnx::MatMul_0", np.random.default_rng(0).normal(size=(WIDTH, WIDTH)))
    for n in range(blocks):
        norm, matrix = first, weight
        module, call = (0, f"_{n}" if n else "") if shared else (n, "")
        if n and shared:
            matrix = alias(net, f"onnx::MatMul_{n}", weight)
        elif n:
            norm = [alias(net, kept.replace("0", str(n)), kept) for kept in first]
            matrix = net.weight(WIDTH, WIDTH)
        y = net.LayerNormalization(x, *norm, name=f"/h.{module}/ln{call}/LayerNormalization")
        y = net.MatMul(y, matrix, name=f"/h.{module}/fc{call}/MatMul")
        x = net.Add(x, y, name=f"/h.{module}{call}/Add")
    return torchscript(net, x)


def dynamo(net, y, listed):
    model = torchscript(net, y)
    lines = (f"{argument(name)}: {kind} target='{name}'" for name, kind in listed.items())
    annotate(model.graph, **{"pkg.torch.export.ExportedProgram.graph_signature": "\n".join(lines)})
    return model


def argument(name):
    return "p_" + name.replace(".", "_")


def called_with(net, *names):
    given = ", ".join(f"%{argument(name)}" for name in names)
    annotate(net.nodes[-1], **{"pkg.torch.onnx.fx_node": f"%y = call(args = (%x, {given}))"})


def untrained_dynamo(blocks, *, shared=False):
    net, listed = Builder(), {}
    x = net.input("x", 1, 3, WIDTH)
    first = store(net, "h.0.ln.weight", [1] * WIDTH), store(net, "h.0.ln.bias", [0] * WIDTH)
    folded = {}
    for n in range(blocks):
        module = 0 if shared else n
        own = [f"h.{module}.{name}" for name in ("ln.weight", "ln.bias", "fc.weight")]
        listed |= dict.fromkeys(own, "PARAMETER")
        y = net.LayerNormalization(x, *first)
        called_with(net, *own[:2])
        matrix = store(net, f"val_{n}", np.random.default_rng(module).normal(size=(WIDTH, WIDTH)))
        folded[matrix] = own[2]
        x = net.Add(x, net.MatMul(y, matrix))
    model = dynamo(net, x, listed)
    for name, source in folded.items():
        info = model.graph.value_info.add(name=name)
        annotate(info, **{"pkg.onnxscript.optimizer.folded_from": f"['{source}']"})
    return model


@pytest.mark.parametrize("export", [untrained_torchscript, untrained_dynamo])
def test_merged_norms_count_for_each_layer_and_at_any_depth(export):
    ledger = count(export(4))
    assert ledger.params == 4 * (NORM + LINEAR)
    assert ledger.stored_bytes == {"float32": 4 * (NORM + 4 * LINEAR)}
    assert "untrained" in ledger.notes[0]
    assert symcount.load(export(4)).count(L=7).params == 7 * (NORM + LINEAR)


@pytest.mark.parametrize("export", [untrained_torchscript, untrained_dynamo])
def test_a_module_that_runs_several_times_counts_once(export):
    ledger = count(export(4, shared=True))
    assert (ledger.params, ledger.notes) == (NORM + LINEAR, [])


def test_a_bias_of_zeros_that_the_optimizer_dropped_counts():
    net = Builder()
    y = net.Conv(net.input("x", 1, 3, 5), store(net, "c.weight", np.full((4, 3, 2), 0.1234)))
    called_with(net, "c.weight", "c.bias")
    annotate(net.nodes[-1], **{"pkg.onnxscript.rewriter.rule_name": "RemoveOptionalBiasFromConv"})
    assert count(dynamo(net, y, {"c.weight": "PARAMETER", "c.bias": "PARAMETER"})).params == 28


@pytest.mark.parametrize(("kind", "learned"), [("PARAMETER", 17), ("BUFFER", 0)])
def test_what_the_dynamo_exporter_marks_decides(kind, learned):
    net = Builder()
    y = net.MatMul(net.input("x", 2, 4), net.weight(4, 4))
    y = net.MatMul(y, store(net, "table", np.random.default_rng(0).normal(size=(4, 4))))
    y = net.Pow(y, store(net, "p", 3))
    assert count(dynamo(net, y, {"table": kind, "p": kind})).params == 16 + learned


def test_torchscript_keeps_learned_scalars_as_initializers_and_the_codes_own_as_nodes():
    net = Builder()
    y = net.MatMul(net.input("x", 2, 4), net.weight(4, 4))
    mean = numpy_helper.from_array(np.array([0.48145, 0.45782, 0.40821, 0.26862], np.float32))
    y = net.Add(net.Mul(y, store(net, "onnx::Mul_7", 0.568)), net.Constant(value=mean))
    assert count(torchscript(net, y)).params == 17


def test_a_table_that_the_code_hands_to_a_layer_is_not_its_weight():
    net = Builder()
    angles = np.outer(np.arange(3, 0, -1), [1, 0.31, 0.027, 0.0013])
    table = numpy_helper.from_array(np.sin(7 * angles).astype(np.float32))
    positions = net.MatMul(net.Constant(value=table), net.weight(4, 4))
    assert count(torchscript(net, net.Add(net.input("x", 3, 4), positions))).params == 16


def test_what_was_folded_from_a_parameter_that_is_stored_too_is_derived():
    net = Builder()
    alpha = np.array([0.3141, 0.2718, 1.4142, 0.5772])
    y = net.Sin(net.Mul(net.input("x", 2, 4), store(net, "alpha", alpha)))
    model = dynamo(net, net.Mul(y, store(net, "reciprocal", 1 / alpha)), {"alpha": "PARAMETER"})
    info = model.graph.value_info.add(name="reciprocal")
    annotate(info, **{"pkg.onnxscript.optimizer.folded_from": "['add', 'alpha', 'val_5']"})
    assert count(model).params == 4


def fused_bias(name, queries):
    net = Builder()
    y = net.MatMul(net.input("x", 2, WIDTH), net.weight(WIDTH, 3 * WIDTH), name="/qkv/MatMul")
    return net, net.Add(y, store(net, name, [*queries, *[0] * WIDTH, *queries[::-1]]))


def test_the_zeros_that_stand_for_the_keys_bias_are_no_parameters():
    trained = np.random.default_rng(0).normal(size=WIDTH)
    assert count(torchscript(*fused_bias("onnx::Add_5", trained))).params == 3 * LINEAR + 2 * WIDTH
    assert count(torchscript(*fused_bias("qkv.bias", trained))).params == 3 * LINEAR + 3 * WIDTH


def test_a_buffer_that_dynamo_joined_with_untrained_biases_is_no_parameter():
    listed = {"q_bias": "PARAMETER", "k_bias": "BUFFER", "v_bias": "PARAMETER"}
    model = dynamo(*fused_bias("cat_1", [0] * WIDTH), listed)
    info = model.graph.value_info.add(name="cat_1")
    annotate(info, **{"pkg.onnxscript.optimizer.folded_from": str(sorted(listed))})
    ledger = count(model)
    assert (ledger.params, ledger.notes) == (3 * LINEAR + 2 * WIDTH, [])


def test_a_codebook_that_is_stored_twice_counts_once():
    net = Builder()
    codes = np.random.default_rng(0).normal(size=(12, 3))
    y = net.MatMul(net.input("x", 5, 1, 3), net.weight(3, 3), name="/fc/MatMul")
    offsets = net.Sub(y, store(net, "onnx::Sub_9", codes[None]))
    nearest = net.ArgMin(net.ReduceSum(net.Mul(offsets, offsets), [-1], keepdims=0), axis=1)
    assert count(torchscript(net, net.Gather(store(net, "codes", codes), nearest))).params == 9 + 36


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
def test_an_untrained_snake_has_one_alpha(exporter):
    net, listed = Builder(), {f"snake.{n}.alpha": "PARAMETER" for n in range(3)}
    x = net.MatMul(net.input("x", 2, WIDTH), net.weight(WIDTH, WIDTH))
    kept = store(net, "snake.0.alpha", [1] * WIDTH)
    for n, own in enumerate(listed):
        alpha = inverse = kept
        if exporter == "torchscript":
            alpha = alias(net, own, kept) if n else kept
            shifted = alias(net, f"onnx::Reciprocal_{n}", kept)
            inverse = net.Reciprocal(shifted, name=f"/snake.{n}/Reciprocal")
        scaled = net.Mul(alpha, x, name=f"/snake.{n}/Mul")
        called_with(net, own)
        x = net.Add(x, net.Mul(inverse, net.Sin(scaled), name=f"/snake.{n}/Mul_1"))
    model = dynamo(net, x, listed) if exporter == "dynamo" else torchscript(net, x)
    assert count(model).params == LINEAR + 3 * WIDTH


def test_an_untrained_file_that_an_optimizer_rewrote_says_what_it_cannot_show(tmp_path):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    model = untrained_torchscript(4)
    model.producer_name = "optimizer"
    ort.InferenceSession(model.SerializeToString(), options)
    notes = symcount.load(tmp_path / "optimized.onnx").count().notes
    assert any("the count is too low" in note for note in notes)
