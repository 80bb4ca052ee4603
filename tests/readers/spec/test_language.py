"""Blocks, repeats, sharing, and specs that extend or import others."""

import json

import pytest
import sympy

import symcount
from tests.readers.spec.tools import IMAGE, check_in_runtime, conv, count, linear, repeat, spec

DEPTH = {"L": {"role": "depth", "value": 3}}


def test_the_smallest_version_1_spec_keeps_its_meaning():
    block = {"type": "residual", "layers": [conv("4*d", 1), {"type": "relu"}, conv("d", 1)]}
    symbols = {
        "d": {"role": "width", "value": 64},
        "L": {"role": "depth", "value": 4},
        "H": {"role": "resolution", "value": 224},
        "W": {"role": "resolution", "value": 224},
    }
    layers = [conv("d", 7, stride=2, padding=3), repeat("L", block), {"type": "global_avg_pool"}]
    model = symcount.load(spec(["B", 3, "H", "W"], *layers, linear(1000), symbols=symbols))
    d, depth = sympy.symbols("d L")
    by_hand = 148 * d + depth * (8 * d**2 + 5 * d) + 1000 * (d + 1)
    assert sympy.expand(model.formula().params - by_hand) == 0
    assert model._analysis.network.symbols["B"].role == "batch"


def concat(*layers):
    return {"type": "concat", "branches": [[], list(layers)]}


@pytest.mark.parametrize(
    ("block", "keys", "written_out"),
    [
        ([conv(4, 1)], {}, lambda i: [conv(4, 1)]),
        ([conv(7, 1), "relu"], {}, lambda i: [conv(7, 1)]),
        ([concat(conv(3, 1))], {}, lambda i: [concat(conv(3, 1))]),
        ([conv(2, 2)], {}, lambda i: [conv(2, 2)]),
        ([conv("5 + 2*i", 1)], {"index": "i"}, lambda i: [conv(5 + 2 * i, 1)]),
        (
            [conv(6, "k", padding="same")],
            {"cycle": {"k": [1, 3, 5]}},
            lambda i: [conv(6, [1, 3, 5][i % 3], padding="same")],
        ),
        (
            [repeat("i + 1", conv(4, 1))],
            {"index": "i"},
            lambda i: [conv(4, 1)] * (i + 1),
        ),
    ],
    ids=["same", "first differs", "grows", "shrinks", "indexed", "cycle", "nested"],
)
@pytest.mark.parametrize("depth", [1, 2, 5])
def test_a_repeat_costs_what_its_blocks_written_out_do(block, keys, written_out, depth):
    model = symcount.load(spec(IMAGE, repeat("L", *block, **keys), symbols=DEPTH))
    flat = count(IMAGE, *(layer for i in range(depth) for layer in written_out(i)))
    assert model.formula().at(L=depth) == (flat.params, flat.macs)
    assert model.count(L=depth).outputs == flat.outputs
    check_in_runtime(model.at(L=depth))


def test_a_repeat_of_a_number_may_change_shape_in_any_way():
    halve = conv("2*Cin", 3, stride=2, padding=1)
    rolled, flat = count(["B", 2, 64, 64], repeat(4, halve)), count(["B", 2, 64, 64], *[halve] * 4)
    assert (rolled.totals, rolled.outputs) == (flat.totals, flat.outputs)


def test_shared_blocks_have_one_set_of_weights():
    model = symcount.load(spec(["B", 8], repeat("L", linear(8), shared=True), symbols=DEPTH))
    assert model.formula().at(L=5) == (72, 5 * 64)
    check_in_runtime(model)


def test_two_inputs_share_a_tower_and_give_two_outputs():
    tower = {"type": "feed_forward", "hidden": 4, "features": 2}
    document = {
        "symcount": 1,
        "inputs": {"left": ["B", 6], "right": ["B", 6]},
        "layers": [tower | {"name": "a"}, tower | {"name": "b", "from": "right", "share": "a"}],
        "outputs": {"first": "a", "second": "b"},
    }
    model = symcount.load(document)
    assert (model.count().params, model.count().macs) == (28 + 10, 2 * (24 + 8))
    check_in_runtime(model, B=3)


def test_a_block_may_use_itself_until_a_test_stops_it():
    inner = {"type": "level", "name": "inner", "if": "n > 1", "n": "n - 1"}
    blocks = {"level": {"args": {"n": None}, "layers": [linear("n", bias=False), inner]}}
    assert count([1, 4], {"type": "level", "n": 3}, blocks=blocks).params == 4 * 3 + 3 * 2 + 2 * 1


def test_an_argument_is_read_where_it_was_written():
    blocks = {"wrap": {"args": {"d": 99, "inner": None}, "layers": [linear("d"), "$inner"]}}
    call = {"type": "wrap", "d": "2*d", "inner": linear("d")}
    assert count([1, 4], call, blocks=blocks, symbols={"d": 3}).outputs["output"] == (1, 3)


def test_a_specs_own_names_do_not_reach_into_standard_blocks():
    blocks = {"linear": {"layers": []}}
    assert count([1, 4], "feed_forward", "linear", blocks=blocks).params == 4 * 16 + 16 + 16 * 4 + 4


def test_freezing_by_module_name():
    assert symcount.load("resnet50").freeze("stem").count().totals.frozen == 64 * 147 + 128


def test_a_symbol_that_nothing_uses_cannot_be_set():
    model = symcount.load(spec([1, 4], linear(2), symbols={"d": 3}))
    with pytest.raises(symcount.SymcountError, match="unknown symbol 'd'"):
        model.count(d=5)


def test_extending_and_importing_files(tmp_path):
    (tmp_path / "lib").mkdir()
    files = {
        "lib/blocks.json": {"symcount": 1, "blocks": {"wide": {"layers": [linear("2*d")]}}},
        "base.json": spec([1, 4], "wide", imports=["lib/blocks.json"], symbols={"d": 3}),
        "wider.json": {"symcount": 1, "extends": "base.json", "symbols": {"d": 5}},
    }
    for name, document in files.items():
        (tmp_path / name).write_text(json.dumps(document))
    assert symcount.load(tmp_path / "base.json").count().params == 5 * 6
    assert symcount.load(tmp_path / "wider.json").count().params == 5 * 10


@pytest.mark.parametrize("value", [0.1, 0.35, 1, 7, 11.9, 12, 17.8, 20, 35.6, 36, 100, 1279.9])
def test_channel_rounding_is_mobilenets(value):
    rounded = max(8, int(value + 4) // 8 * 8)
    rounded += 8 * (rounded < 0.9 * value)
    symbols = {"x": {"value": value, "whole": False}}
    ledger = count([1, 1], linear("round_channels(x)"), symbols=symbols)
    assert ledger.outputs["output"] == (1, rounded)


def test_a_spec_may_have_its_own_cin():
    assert count([1, "Cin"], linear(2), linear("Cin"), symbols={"Cin": 5}).params == 12 + 15


def test_a_stage_between_two_free_widths_projects_once():
    stage = {"type": "stage", "blocks": 3, "block": {"type": "basic_block", "channels": "c"}}
    ledger = count([1, "d", 8, 8], stage, symbols={"d": 2, "c": 5})
    assert ledger.params == 9 * 2 * 5 + 5 * 9 * 25 + 2 * 5 + 7 * 2 * 5
