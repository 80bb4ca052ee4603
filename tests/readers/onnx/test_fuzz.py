"""Damaged files get an answer or a refusal. SYMCOUNT_FUZZ_RUNS sets how many are tried."""

import os
import random

import numpy as np
import onnx
import pytest

import symcount
from symcount.ops import registered
from tests.graphs import Builder
from tests.infer.test_control_flow import LENGTH, body, branches, model
from tests.readers.onnx.test_reader import FUNCTION, HEADER, dense

RUNS = int(os.environ.get("SYMCOUNT_FUZZ_RUNS", "1000"))
NUMBERS = (0, 1, -1, 2, 3, -7, 64, 2**31, 2**63 - 1, -(2**63))
OPERATORS = sorted([*registered(), ("", "If"), ("", "Loop"), ("", "Scan"), ("", "Constant")])


def convolutional():
    net = Builder()
    x = net.Conv(net.input("x", "b", 2, "h", "w"), net.weight(4, 2, 3, 3), pads=[1] * 4, group=1)
    x = net.MaxPool(net.Resize(x, "", [1.0, 1.0, 2.0, 2.0]), kernel_shape=[2, 2], strides=[2, 2])
    x, _ = net.Split(
        net.Slice(net.Pad(x, [0, 0, 1, 1] * 2), [1], [9], [2]), [1, 3], axis=1, outputs=2
    )
    rows = net.Concat(net.Mul(net.Shape(x, end=1), [1]), [-1], axis=0)
    w = net.DequantizeLinear(np.ones((1, 3), np.int8), [0.1] * 3, axis=1)
    return net.model(net.Gemm(net.ReduceMean(net.Reshape(x, rows), [1]), w, net.weight(3)))


def looping():
    choice = branches("t = MatMul(h, w)", "e = Concat<axis = 0>(h, x)")
    loop = body(f"early = Less(i, n) g = If(early) {choice}")
    scan = "<num_scan_inputs = 1, body = b (h, u) => (g) { g = MatMul(h, u) }>"
    return model(f"{LENGTH} z = Loop(three, yes, x) {loop} y = Scan(z, stack) {scan}")


def calling():
    return onnx.parser.parse_model(
        f"{HEADER} test (float[b, 4] x) => (y) {{ a = local.F<n = 1>(x) y = local.F<n = 0>(a) }}"
        f"{FUNCTION} F<n>(x) => (y) {{ y = Concat<axis: int = @n>(x, x) }}"
    )


SEEDS = [seed.SerializeToString() for seed in (dense(), convolutional(), looping(), calling())]


def damage_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        near_an_end = rng.choice([rng.randrange(400), -rng.randrange(400)]) % len(data)
        data[near_an_end : near_an_end + rng.choice([1, 1, 1, 0, 9])] = rng.randbytes(1)
    return bytes(data)


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def damage_graph(data, rng):
    damaged = onnx.load_from_string(data)
    nodes = list(nodes_of(damaged.graph))
    node = rng.choice(nodes)
    names = ["", *(name for other in nodes for name in other.input)]
    match rng.randrange(5):
        case 0:
            node.domain, node.op_type = rng.choice(OPERATORS)
        case 1:
            node.input[:] = rng.choices(names, k=rng.randrange(5))
        case 2:
            del node.output[rng.randrange(2) :]
        case 3 if node.attribute:
            attribute = rng.choice(node.attribute)
            value = rng.choice([rng.choice(NUMBERS), rng.choices(NUMBERS, k=2), 0.5, "x"])
            attribute.CopyFrom(onnx.helper.make_attribute(attribute.name, value))
        case _ if damaged.graph.initializer:
            tensor = rng.choice(damaged.graph.initializer)
            values = np.array(rng.choices(NUMBERS, k=4)[: rng.randrange(5)] or rng.choice(NUMBERS))
            values = values.astype(rng.choice(["int64", "int64", "float32"]))
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    return damaged.SerializeToString()


@pytest.mark.parametrize("damage", [damage_bytes, damage_graph])
def test_a_damaged_file_gets_an_answer_or_a_refusal(damage, tmp_path):
    path, answered = tmp_path / "model.onnx", 0
    for run in range(RUNS // 2):
        rng = random.Random(run)
        path.write_bytes(damage(rng.choice(SEEDS), rng))
        try:
            ledger = symcount.load(path).count()
            totals = ledger.totals.params, ledger.totals.macs
            str((ledger.excluded, ledger.conditions, ledger.symbols, ledger.stored_bytes))
        except symcount.SymcountError as error:
            assert str(error).startswith(str(path)), run
        else:
            answered += 1
            assert not any(isinstance(total, float) for total in totals), run
            assert not any(isinstance(total, int) and total < 0 for total in totals), run
    assert 0 < answered < RUNS // 2
