"""How models, ledgers and formulas show themselves, and what pandas makes of a ledger."""

from xml.etree import ElementTree

import pandas as pd

import symcount
from tests.graphs import Builder
from tests.render.models import hostile


def cells(markup):
    return [cell.text for cell in ElementTree.fromstring(markup).iter("td")]


def test_a_model_and_its_ledger_are_tables():
    model = symcount.load("tiny_cnn")
    assert {"conv2", "1,179,648", "25,578"} <= set(cells(model._repr_html_()))
    assert "2×16×32×32" in cells(model.count(B=2)._repr_html_())
    assert "Most MACs" in repr(model.count())


def test_a_model_that_cannot_be_counted_yet_shows_its_name():
    net = Builder()
    model = net.model(net.Relu(net.input("x", 1)))
    model.graph.input[0].type.tensor_type.ClearField("shape")
    assert symcount.load(model)._repr_html_() is None


def test_hostile_names_are_text_in_the_table():
    shown = cells(symcount.load(hostile()).count()._repr_html_())
    assert "<img src=x onerror='window.ran = 1'>" in shown


def test_formulas_are_typeset():
    formulas = symcount.load("gpt2").formula()
    assert formulas._repr_latex_().startswith(
        "$$\\begin{aligned}\n  \\text{params} &= 12\\,L\\,d^2"
    )
    assert formulas._repr_markdown_().startswith(formulas._repr_latex_())
    assert "| V | 50,257 | fixed | vocabulary |" in formulas._repr_markdown_()
    assert repr(formulas).startswith("params = 12·L·d²")


def test_pandas_takes_the_records():
    frame = pd.DataFrame(symcount.load("tiny_cnn").count().records())
    assert frame.groupby("op").params.sum().to_dict() == {"Conv": 448 + 4640, "Gemm": 20490}
    assert frame.macs.dtype == "int64"
    by_macs = symcount.load("tiny_cnn").count().records("op", sort="macs")
    assert by_macs[0]["name"] == "Conv"


def test_plans_are_tables_and_laws_are_typeset():
    gpt2 = symcount.load("gpt2")
    assert "475 MiB" in cells(gpt2.memory()._repr_html_())
    assert "22" in cells(gpt2.solve("L", "params<=200M")._repr_html_())
    assert "124,439,808" in cells(gpt2.sweep("L=12,24")._repr_html_())
    for result in (gpt2.scale(), gpt2.diff(gpt2.at(L=24))):
        assert result._repr_html_() is None
        assert r"$$\begin{aligned}" in result._repr_markdown_()
        assert "| params | 124,439,808 |" in result._repr_markdown_()
