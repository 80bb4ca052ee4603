"""An export gets the symbols, and so the formula, that its spec has."""

import json

import pytest

import symcount
from tests.lift import networks
from tests.render.read_back import read_back

SMALL_LLAMA = {"d": 64, "f": 172, "kv": 2, "dh": 8, "L": 3, "V": 50, "S": 5}


@pytest.fixture(scope="module")
def llama():
    return symcount.load(symcount.load("llama3_8b").at(SMALL_LLAMA).to_onnx())


def spec_count(**changed):
    counted = symcount.load("llama3_8b").count({**SMALL_LLAMA, **changed})
    return counted.params, counted.macs


def test_a_spec_and_its_export_print_one_formula(llama):
    printed = str(symcount.load("llama3_8b").formula()).splitlines()[:2]
    assert str(llama.formula()).splitlines()[:2] == printed


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"d": 128}, {"d": 128, "f": 344, "kv": 4}),
        ({"d": 128, "f": 100}, {"d": 128, "f": 100, "kv": 4}),
        ({"d_ff": 7, "kv_heads": 8, "V": 9}, {"f": 7, "kv": 8, "V": 9}),
    ],
)
def test_a_named_width_follows_d_unless_it_is_set(llama, given, meant):
    counted = llama.count(given, B=1, S=5)
    assert (counted.params, counted.macs) == spec_count(**meant)
    assert tuple(llama.formula().at(given, B=1, S=5)) == spec_count(**meant)


def test_a_width_that_follows_must_stay_whole(llama):
    for ask in (llama.count, llama.formula().at):
        with pytest.raises(symcount.SymcountError, match="divides d"):
            ask(d=72)


def test_json_has_a_number_for_each_width_and_says_what_it_follows(llama):
    found = json.loads(llama.formula().render("json"))["symbols"]["f"]
    assert (found["value"], found["follows"]) == (172, "43*d/16")


def test_the_exponent_of_d_includes_what_follows_it(llama):
    assert llama.scale().exponents["params"]["d"] > 1.9


@pytest.mark.parametrize(
    "name", ["resnet", "mobile", "densenet", "decoder", "translator", "vit", "windows", "shared"]
)
def test_the_printed_formula_of_an_export_gives_its_count(name):
    export, learned = getattr(networks, name)()
    model = symcount.load(export)
    values = {n: s.value for n, s in model.formula().symbols.items()}
    found = read_back(str(model.formula()), values)
    assert found == {"params": learned, "MACs": model.count().macs}
