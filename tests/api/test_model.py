"""The Python calls take what the flags take, and give the same answers."""

import json

import symcount
from symcount import built_in_specs


def printed(command, line):
    return json.loads(command(*line.split(), "--format", "json").out)


def test_the_built_in_names_are_listed(command):
    assert built_in_specs() == [spec["name"] for spec in printed(command, "specs")]


def test_a_ledger_takes_metrics(command):
    ledger, flags = symcount.load("gpt2").count(), "count gpt2 --metric weight_bytes --dtype bf16"
    records = ledger.records(metrics="weight_bytes", dtype="bf16")
    assert sum(row["weight_bytes"] for row in records) == 2 * 124_439_808
    assert records == printed(command, flags)["layers"]
    latex = ledger.latex(metrics="weight_bytes", dtype="bf16")
    assert latex + "\n" == command(*flags.split(), "--format", "latex").out


def test_formulas_take_metrics_layers_and_other_models(command):
    gpt2, mlp = symcount.load("gpt2"), symcount.load("mlp")
    latex = gpt2.formula(metrics="kv_cache", dtype="bf16").latex(layers=True)
    flags = "formula gpt2 --metric kv_cache --dtype bf16 --layers --format latex"
    assert latex + "\n" == command(*flags.split()).out
    latex = gpt2.formula("leading").latex(mlp.formula("leading"))
    assert latex + "\n" == command("formula", "gpt2", "mlp", "--format", "latex").out


def test_a_comparisons_legend_floats_with_it():
    latex = symcount.load("gpt2").formula().latex(symcount.load("mlp").formula(), columns=2)
    (caption,) = (line for line in latex.splitlines() if line.startswith(r"\caption"))
    assert "$V$: vocabulary" in caption


def test_an_option_of_training_implies_training(command):
    memory = symcount.load("gpt2").memory(zero=3, data_parallel=8)
    assert memory.bytes["optimizer"] == 2 * 4 * 124_439_808 // 8
    assert memory.bytes == printed(command, "memory gpt2 --zero 3 --data-parallel 8")["bytes"]


def test_diff_gives_an_open_length_the_other_models_value():
    small = symcount.load("gpt2").at(d=64, L=2, V=100)
    change = symcount.load(small.to_onnx()).diff(symcount.load("gpt2"))
    assert change.before["macs"] == small.count().macs


def test_memory_gives_an_open_cache_as_a_formula():
    export = symcount.load(symcount.load("gpt2").at(d=64, L=2, V=100).to_onnx())
    assert f"{2 * 2 * 64 * 4:,}·S bytes" in str(export.memory())  # keys and values, in float32


def test_answers_print_as_their_subcommands_do(command):
    mlp = symcount.load("mlp")
    answers = {
        "scale mlp": mlp.scale(),
        "memory mlp --device t4": mlp.memory("t4"),
        "diff mlp lenet": mlp.diff("lenet"),
        "solve mlp --for d --target params=1M": mlp.solve("d", "params=1M"),
    }
    for line, answer in answers.items():
        assert f"{answer}\n" == command(*line.split()).out
        assert "ledger=" not in repr(answer)


def test_diff_compares_a_deepened_export_stage_by_stage():
    export = symcount.load(symcount.load("gpt2").at(d=64, L=3, V=100, S=8).to_onnx())
    change = export.diff(export.at(L=6))
    assert {layer.kind for layer in change.layers} == {"changed"}
    assert all(layer.after["macs"] == 2 * layer.before["macs"] for layer in change.layers)


def test_solve_says_what_it_leaves_out_and_what_its_law_is_for():
    export = symcount.load(symcount.load("gpt2").at(d=64, L=3, V=100).to_onnx())
    assert "depend on S are left out" in str(export.solve("L", "params=1M"))
    assert "language models" in str(symcount.load("vit_b_16").solve("d,L", compute=1e20))
    assert "left out" not in str(symcount.load("gpt2").solve("L", "params=1b"))


def test_a_timed_config_is_drawn_under_the_roof_of_what_ran():
    keys = {"model_type": "gpt2", "vocab_size": 99, "n_embd": 64, "n_layer": 1, "n_head": 2}
    model = symcount.load(keys | {"dtype": "bfloat16"}).at(S=8)
    assert "bfloat16" in model.plot("roofline", device="h100").caption
    assert "float32" in model.plot("roofline", device="h100", threads=1).caption
