"""Comparing a count with ONNX Runtime, at given sizes and as a formula."""

from onnx import TensorProto

import symcount
from symcount.dims import substitute
from symcount.infer.interpreter import trace
from symcount.ledger.ledger import Ledger
from tests.graphs import Builder, runtime_shapes
from tests.ops.perturbed import vendor_gaps

MICROSOFT = "com.microsoft"
ML = "ai.onnx.ml"
INT32, INT64, BOOL = TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL


def count(model, **inputs):
    return symcount.load(model).count(inputs=inputs)


def check(model, *, params=None, macs=None, **inputs):
    """Shapes are the runtime's and totals are as given: at these sizes, and from the formulas."""
    wanted = runtime_shapes(model, **inputs)
    ledger = count(model, **inputs)
    assert not ledger.uncounted
    assert ledger.outputs == wanted
    gaps = list(vendor_gaps(model, **inputs))
    assert not gaps, gaps
    assert params is None or ledger.params == params
    assert macs is None or ledger.macs == macs

    network = symcount.load(model)._analysis.network
    general = Ledger(network, trace(network.graph))
    values = {
        str(size): given
        for name, shape in inputs.items()
        for size, given in zip(general.inputs[name], shape, strict=True)
    }
    shapes = {
        name: tuple(substitute(size, values) for size in shape)
        for name, shape in general.outputs.items()
    }
    assert shapes == wanted
    assert substitute(general.totals.macs, values) == ledger.macs
    assert all(condition.holds(values) for condition in general.conditions)
    return ledger


def check_node(op, shape, *operands, opset=20, outputs=1, **attrs):
    """One node on an input whose every axis is open."""
    net = Builder(opset)
    x = net.input("x", *(f"n{axis}" for axis in range(len(shape))))
    made = net.node(op, x, *operands, outputs=outputs, **attrs)
    return check(net.model(*([made] if outputs == 1 else made)), x=shape)
