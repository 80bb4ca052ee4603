"""`symcount count`: every view and option. tiny_cnn's figures are worked out by hand."""

import csv
import io
import json

import pytest

from tests.render.models import HOSTILE, convolutions, hostile, incomplete

PARAMS = {"conv1": (27 + 1) * 16, "conv2": (144 + 1) * 32, "fc": (2048 + 1) * 10}
MACS = {"conv1": 32 * 32 * 27 * 16, "conv2": 16 * 16 * 144 * 32, "fc": 2048 * 10}


def lines_of(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def record(command, *words):
    return json.loads(command("count", *words, "--format", "json").out)


def csv_rows(command, *words):
    return list(csv.DictReader(io.StringIO(command("count", *words, "--format", "csv").out)))


def test_the_table_has_each_layer_and_the_totals(command):
    done = command("count", "tiny_cnn")
    assert (done.status, done.err) == (0, "")
    assert {
        "conv2 Conv 1×32×16×16 4,608 32 18.1% 1,179,648 71.8%",
        "Parameters 25,578",
        "weights, biases 25,520 + 58",
        "MACs 1,642,496 (1.64 M)",
        "FLOPs 3,284,992 (3.28 M)",
        "Most parameters fc (20,490)",
        "Most MACs conv2 (1,179,648)",
        "The batch is open and was taken as B = 1.",
    } <= set(lines_of(done.out))


def test_json_keeps_the_contract(command):
    found = record(command, "tiny_cnn")
    assert found["inputs"] == {"image": [1, 3, 32, 32]}
    assert found["outputs"] == {"logits": [1, 10]}
    assert found["totals"]["params"] == sum(PARAMS.values())
    assert found["totals"]["flops"] == 2 * sum(MACS.values())
    assert [layer["macs"] for layer in found["layers"]] == list(MACS.values())
    assert found["stored_bytes"]["float32"] == 4 * sum(PARAMS.values())
    assert found["uncounted"] == []


@pytest.mark.parametrize("by", ["module", "layer", "node", "op"])
def test_csv_columns_add_up_in_every_grouping(command, by):
    rows = csv_rows(command, "tiny_cnn", "--by", by, "--metric", "elementwise")
    assert sum(int(row["params"]) for row in rows) == sum(PARAMS.values())
    assert sum(int(row["macs"]) for row in rows) == sum(MACS.values())
    total = record(command, "tiny_cnn", "--metric", "elementwise")["totals"]["elementwise"]
    assert sum(int(row["elementwise"]) for row in rows) == total > 16 * 32 * 32


@pytest.mark.parametrize(("key", "amounts"), [("params", PARAMS), ("macs", MACS)])
def test_sorting_puts_the_largest_first(command, key, amounts):
    rows = csv_rows(command, "tiny_cnn", "--sort", key)
    assert [int(row[key]) for row in rows] == sorted(amounts.values(), reverse=True)


def test_sorting_by_name(command):
    names = [row["name"] for row in csv_rows(command, "tiny_cnn", "--by", "op", "--sort", "name")]
    assert names == ["Conv", "Flatten", "Gemm", "MaxPool", "Relu"]


def test_markdown_is_a_table_and_a_list(command):
    lines = command("count", "tiny_cnn", "--format", "markdown").out.splitlines()
    assert any(line.startswith("| Layer | Op |") for line in lines)
    assert "- **Parameters:** 25,578" in lines
    assert len({line.count("|") for line in lines if line.startswith("|")}) == 1


@pytest.mark.parametrize("view", ["text", "markdown", "json"])
def test_explain_derives_each_layer(command, view):
    out = command("count", "tiny_cnn", "--explain", "--format", view).out
    shown = json.loads(out)["explain"][0]["params"] if view == "json" else out
    assert "(k·k·Cin + 1)·Cout = (3·3·3 + 1)·16 = 448" in shown


def test_init_gives_the_fans(command):
    assert "conv1 16×3×3×3 Relu kaiming 27 144 0.2722" in lines_of(
        command("count", "tiny_cnn", "--init").out
    )
    assert record(command, "tiny_cnn", "--init", "xavier")["init"]


def test_freezing_splits_the_parameters(command):
    lines = lines_of(command("count", "tiny_cnn", "--freeze", "conv*").out)
    assert "trainable, frozen 20,490 + 5,088" in lines


def test_a_tensor_can_be_left_out(command, saved):
    found = record(command, saved(convolutions()), "--as-constant", "stored1")
    assert found["totals"]["params"] == 8 * 27 + 16 * 72
    assert [entry["elements"] for entry in found["excluded"]] == [8]


def test_open_sizes_give_formulas_whose_separators_agree(command, saved):
    lines = lines_of(command("count", saved(convolutions())).out)
    assert "down Conv 1×16×⌈H/2⌉×⌈W/2⌉ 1,152 83.7% 1,152·⌈H/2⌉·⌈W/2⌉" in lines
    assert "MACs 216·H·W + 1,152·⌈H/2⌉·⌈W/2⌉" in lines
    assert "Most parameters down (1,152)" in lines


@pytest.mark.parametrize(
    "sizes", [["--input", "image=2x3x9x7"], ["--set", "B=2", "--set", "H=9", "--set", "W=7"]]
)
def test_sizes_give_numbers(command, saved, sizes):
    macs = record(command, saved(convolutions()), *sizes)["totals"]["macs"]
    assert macs == 2 * (9 * 7 * 216 + 5 * 4 * 1152)


def test_a_repeat_is_one_row(command):
    lines = lines_of(command("count", "gpt2").out)
    assert any(line.startswith("layers.mlp.fc1 MatMul ×12 1×1024×3072") for line in lines)


def test_the_ranking_says_that_it_takes_one_block(command):
    lines = lines_of(command("count", "gpt2", "--set", "V=100").out)
    assert f"Most MACs layers.mlp.fc1 ({1024 * 768 * 3072:,} in one block)" in lines
    assert "ranked one by one" in command("count", "gpt2").out


def test_parameters_are_in_billions_and_macs_in_g(command):
    lines = lines_of(command("count", "llama2_7b", "--set", "S=1").out)
    assert "Parameters 6,738,415,616 (6.74 B)" in lines
    assert any(line.startswith("MACs") and line.endswith(" G)") for line in lines)


def test_further_metrics_follow_the_data_type(command):
    found = record(command, "gpt2", "--metric", "kv_cache", "--dtype", "bf16")
    assert found["totals"]["kv_cache"] == 2 * 12 * 1024 * 768 * 2
    shown = command("count", "gpt2", "--metric", "kv_cache", "--dtype", "bf16").out
    assert "KV cache 37,748,736 (36 MiB)" in lines_of(shown)


@pytest.mark.parametrize("view", ["text", "json", "csv", "markdown", "latex", "netron"])
def test_an_unknown_operator_exits_3_in_every_view(command, saved, view):
    done = command("count", saved(incomplete()), "--format", view)
    assert done.status == 3
    assert "Mystery" in done.out


def test_an_incomplete_total_says_so(command, saved):
    lines = lines_of(command("count", saved(incomplete())).out)
    assert "MACs at least 48" in lines
    assert any(line.startswith("Not counted: org.example.Mystery at odd one") for line in lines)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent.onnx"], "absent.onnx"),
        (["tiny_cnn", "--set", "dd=3"], "did you mean 'd'?"),
        (["tiny_cnn", "--set", "d"], "write it as --set d=96"),
        (["tiny_cnn", "--input", "imag=1x3x8x8"], "did you mean 'image'?"),
        (["tiny_cnn", "--freeze", "nothing"], "nothing"),
        (["tiny_cnn", "--metric", "mac"], "did you mean 'macs'?"),
        (["tiny_cnn", "--dtype", "bf16"], "add a --metric"),
        (["tiny_cnn", "--standalone"], "add --format latex"),
        (["tiny_cnn", "--explain", "--format", "csv"], "no place for --explain"),
        (["tiny_cnn", "--format", "latex", "--rename", "dd=x"], "did you mean 'd'?"),
        (["gpt2", "--format", "netron"], "symcount build"),
    ],
)
def test_bad_input_exits_2_with_one_line(command, words, message):
    done = command("count", *words)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err


@pytest.mark.parametrize("view", ["text", "json", "csv", "markdown", "latex", "netron"])
def test_no_view_passes_a_control_character_on(command, saved, view):
    explain = ["--explain"] * (view in ("text", "markdown"))
    done = command("count", saved(hostile()), "--format", view, *explain)
    assert done.status == 0
    assert done.out.replace("\n", "").isprintable()


def test_names_survive_json(command, saved):
    assert [layer["name"] for layer in record(command, saved(hostile()))["layers"]] == HOSTILE


def test_a_spreadsheet_is_given_no_formula(command, saved):
    names = [row["name"] for row in csv_rows(command, saved(hostile()))]
    assert len(names) == len(HOSTILE)
    assert "'=cmd()" in names


def test_markdown_is_given_no_markup(command, saved):
    out = command("count", saved(hostile()), "--format", "markdown", "--by", "layer").out
    assert r"\</script\>" in out
    assert "<" not in out.replace(r"\<", "")


def test_wide_characters_keep_the_columns_aligned(command, saved):
    lines = command("count", saved(hostile()), "--by", "layer").out.splitlines()
    plain, wide = (next(line for line in lines if line.startswith(n)) for n in ("a_b", "卷积层"))
    assert plain.index("MatMul") == wide.index("MatMul") + 3


def test_netron_gets_each_nodes_costs(command, saved):
    out = command("count", saved(convolutions()), "--input", "1x3x8x8", "--format", "netron").out
    attachment = json.loads(out)
    assert attachment["signature"] == "netron:attachment"
    values = {(m["kind"], m["target"], m["name"]): m["value"] for m in attachment["metrics"]}
    assert values["model", "", "parameters"] == 224 + 1152
    assert values["node", "/stem/Conv", "MACs"] == 64 * 216
    assert values["value", "t2_0", "parameters"] == 1152
