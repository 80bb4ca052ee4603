import json

import sympy

import symcount
from tests.graphs import Builder
from tests.planning.networks import conv, linear, model, spec


def diff(command, *words):
    done = command("diff", *words, "--format", "json")
    assert done.status == 0, done.err
    return json.loads(done.out)


def test_separable_over_standard_convolution(command, tmp_path):
    variants = {
        "standard": [conv("Cout", "k")],
        "separable": [conv("C", "k", groups="C"), conv("Cout", 1)],
    }
    for name, layers in variants.items():
        described = spec(["B", "C", 56, 56], *layers, C=256, Cout=512, k=("fixed", 3))
        (tmp_path / f"{name}.json").write_text(json.dumps(described))
    paths = [tmp_path / f"{name}.json" for name in variants]
    record = diff(command, *paths)
    assert [record["totals"][side]["weights"] for side in ("before", "after")] == [
        1_179_648,
        133_376,
    ]
    for metric in ("weights", "macs"):
        assert sympy.sympify(record["formulas"]["ratio"][metric]) == sympy.sympify(
            "1/Cout + 1/k**2"
        )
    assert "1/Cout + 1/k²" in command("diff", *paths).out


def test_the_formula_holds_where_a_symbol_differs_in_value(command):
    record = diff(command, "gpt2", "gpt2_xl", "--set", "S=128")
    names = {name: sympy.Symbol(name) for name in record["symbols"]}
    values = {names[name]: own["value"] or 1 for name, own in record["symbols"].items()}
    assert record["totals"]["difference"]["params"] == 1_557_611_200 - 124_439_808
    for metric, change in record["totals"]["difference"].items():
        assert (
            sympy.parse_expr(record["formulas"]["difference"][metric], names).subs(values) == change
        )
        assert (
            sum(row["after"][metric] - row["before"][metric] for row in record["layers"]) == change
        )


def chain(*widths):
    net = Builder()
    x, before = net.input("x", 1, 4), 4
    for width in widths:
        x, before = net.Relu(net.MatMul(x, net.weight(before, width))), width
    return net.model(x)


def test_a_new_layer_is_found_though_it_renumbers_the_rest(command, saved):
    record = diff(command, saved(chain(8, 16, 32), "a.onnx"), saved(chain(8, 8, 16, 32), "b.onnx"))
    assert [(row["kind"], row["after"]["params"]) for row in record["layers"]] == [("added", 64)]
    assert record["unchanged"] == 3


def test_a_size_may_be_set_for_one_side_or_be_known_to_one(command):
    deeper = diff(command, "gpt2", "gpt2", "--set-b", "L=13")
    assert deeper["totals"]["difference"]["params"] == 7_087_872
    assert diff(command, "mlp", "gpt2", "--set", "S=8")["totals"]["before"]["params"] == 7946
    assert command("diff", "mlp", "gpt2", "--set", "Q=8").status == 2
    assert "layers are alike" in command("diff", "mlp", "mlp").out


def test_a_product_of_activations_is_not_paired_with_a_projection():
    net = Builder()
    x = net.input("x", 1, 8, 8)
    squared = symcount.load(net.model(net.MatMul(x, x)))
    changes = squared.diff(model([1, 8, 8], linear(5))).layers
    assert sorted(change.kind for change in changes) == ["added", "removed"]
