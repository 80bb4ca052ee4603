"""The names and the order of a ledger's rows."""

import symcount
from symcount.ledger.rows import largest, rows
from tests.graphs import Builder


def ledger_of(model, **sizes):
    return symcount.load(model).count(**sizes)._data


def names(ledger, by="module"):
    return [row.name for row in rows(ledger, by)]


def test_the_most_expensive_layer_is_found_where_a_typical_size_would_be_too_short():
    net = Builder()
    frames = net.Conv(net.input("x", 1, 1, "S"), net.weight(20, 1, 512), strides=[64], name="big")
    y = net.Conv(frames, net.weight(2, 20, 1), name="small")
    assert largest(ledger_of(net.model(y)), "macs")[0].name == "big"


def test_what_costs_nothing_has_no_row_and_no_two_rows_have_one_name():
    net = Builder()
    x = net.input("x", 1, 4)
    for name in ("/block/MatMul", "/block/MatMul_1", "/block/MatMul_2"):
        x = net.Relu(net.MatMul(x, net.weight(4, 4), name=name))
    assert names(ledger_of(net.model(x))) == ["block/MatMul", "block/MatMul_1", "block/MatMul_2"]


def test_of_the_names_that_tensorflow_joined_the_operators_own_is_shown():
    net = Builder()
    name = "m/relu/Relu;m/bn/FusedBatchNormV3;m/conv_1/BiasAdd;m/conv_1/Conv2D"
    ledger = ledger_of(net.model(net.Conv(net.input("x", 1, 3, 5), net.weight(2, 3, 1), name=name)))
    assert (names(ledger), names(ledger, "layer")) == (["m.conv_1"], ["m/conv_1/Conv2D"])


def test_stages_in_one_container_stay_in_their_places():
    net, number = Builder(), iter(range(99))
    x, before = net.input("x", 1, 3, 9), 3
    for width in (8, 16):
        x = net.Conv(x, net.weight(width, before, 3), name=f"/f/f.{next(number)}/down/Conv")
        for _ in range(3):
            block = f"/f/f.{next(number)}"
            y = net.Conv(x, net.weight(width, width, 1), name=f"{block}/conv/Conv")
            x = net.Add(x, net.Relu(y, name=f"{block}/Relu"), name=f"{block}/Add")
        before = width
    ledger = ledger_of(net.model(x), L1=5, L2=6)
    assert [row.times for row in rows(ledger)] == [1, 5, 1, 6]
