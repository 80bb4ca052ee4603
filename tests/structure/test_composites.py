"""A spelled-out operator is recognized, and trains as its fused form does."""

import numpy as np
import pytest
import sympy

import symcount
from symcount.infer.interpreter import trace
from symcount.ops.traits import Activation, Convert, Norm, Rotary
from symcount.structure.composites import find_composites
from tests.graphs import Builder, run

EPSILON = 2**-10


def gelu(n, x):
    return n.Mul(n.Mul(x, n.Add(n.Erf(n.Div(x, 2**0.5)), 1.0)), 0.5)


def gelu_tanh(n, x):
    cubic = n.Add(x, n.Mul(n.Mul(x, n.Mul(x, x)), 0.044715))
    return n.Mul(0.5, n.Mul(x, n.Add(1.0, n.Tanh(n.Mul(cubic, (2 / np.pi) ** 0.5)))))


def hardswish(n, x):
    return n.Div(n.Mul(x, n.Clip(n.Add(x, 3.0), 0.0, 6.0)), 6.0)


def rms_norm(n, x):
    root = n.Sqrt(n.Add(n.ReduceMean(n.Pow(x, 2.0), [-1]), EPSILON))
    return n.Mul(n.weight(8), n.Mul(x, n.Reciprocal(root)))


def layer_norm(n, x):
    centred = n.Sub(x, n.ReduceMean(x, [-1]))
    root = n.Sqrt(n.Add(n.ReduceMean(n.Pow(centred, 2.0), [-1]), EPSILON))
    return n.Add(n.Mul(n.Div(centred, root), n.weight(8)), n.weight(8))


def group_norm(n, x):
    plain = np.ones(2, "f"), np.zeros(2, "f")
    grouped = n.InstanceNormalization(n.Reshape(x, [0, 2, -1]), *plain, epsilon=EPSILON)
    return n.Add(n.Mul(n.Reshape(grouped, n.Shape(x)), n.weight(4, 1, 1)), n.weight(4, 1, 1))


ANGLES = np.linspace(0, 3, 12, dtype="f").reshape(1, 3, 4)


def halves(n, x):
    return n.Slice(x, [0], [4], [-1]), n.Slice(x, [4], [8], [-1])


def rotation_by_halves(n, x):
    first, second = halves(n, x)
    both = np.concatenate([ANGLES, ANGLES], -1)
    turned = n.Concat(n.Neg(second), first, axis=-1)
    return n.Add(n.Mul(x, np.cos(both)), n.Mul(turned, np.sin(both)))


def rotation_by_pairs(n, x):
    (first, second), cos, sin = halves(n, x), n.constant(np.cos(ANGLES)), n.constant(np.sin(ANGLES))
    real = n.Sub(n.Mul(first, cos), n.Mul(second, sin))
    return n.Concat(real, n.Add(n.Mul(second, cos), n.Mul(first, sin)), axis=-1)


def rotation(n, x):
    return n.RotaryEmbedding(x, np.cos(ANGLES), np.sin(ANGLES))


FORMS = [
    (gelu, Activation("gelu"), lambda n, x: n.Gelu(x)),
    (gelu_tanh, Activation("gelu_tanh"), lambda n, x: n.Gelu(x, approximate="tanh")),
    (lambda n, x: n.Mul(x, n.Sigmoid(x)), Activation("silu"), lambda n, x: n.Swish(x)),
    (hardswish, Activation("hardswish"), lambda n, x: n.HardSwish(x)),
    (lambda n, x: n.Mul(x, n.Tanh(n.Softplus(x))), Activation("mish"), lambda n, x: n.Mish(x)),
    (
        rms_norm,
        Norm("rms", EPSILON),
        lambda n, x: n.RMSNormalization(x, n.weight(8), epsilon=EPSILON),
    ),
    (
        layer_norm,
        Norm("layer", EPSILON),
        lambda n, x: n.LayerNormalization(x, n.weight(8), n.weight(8), epsilon=EPSILON),
    ),
    (
        group_norm,
        Norm("group", EPSILON),
        lambda n, x: n.GroupNormalization(
            x, n.weight(4), n.weight(4), num_groups=2, epsilon=EPSILON
        ),
    ),
    (rotation_by_halves, Rotary(), rotation),
    (rotation_by_pairs, Rotary(), rotation),
]


def network(layer):
    net = Builder(24)
    x = net.Mul(net.input("x", 1, 4, 3, 8), net.weight(4, 3, 8))
    return net.model(layer(net, net.MatMul(x, net.weight(8, 8))))


def groups(model):
    return set(find_composites(trace(symcount.load(model)._analysis.network.graph)).values())


@pytest.mark.parametrize(("spelled_out", "trait", "fused"), FORMS)
def test_a_group_has_the_trait_of_its_fused_operator(spelled_out, trait, fused):
    models = network(spelled_out), network(fused)
    results = [next(iter(run(model, x=(1, 4, 3, 8)).values())) for model in models]
    np.testing.assert_allclose(*results, atol=1e-5)
    (group,) = groups(models[0])
    assert (type(group.trait), group.trait) == (type(trait), trait)
    assert group.source.producer.node.op == "MatMul"
    assert group.output.name == models[0].graph.output[0].name
    assert len({symcount.load(model).metric("saved_activations") for model in models}) == 1


def test_dequantizing():
    def layer(n, x):
        codes = n.Cast(np.ones((8, 8), np.uint8), to=1)
        return n.MatMul(x, n.Mul(n.Sub(codes, n.weight(8)), n.weight(8)))

    (group,) = groups(network(layer))
    assert (group.trait, len(group.steps), len(group.constants)) == (Convert("dequantize"), 3, 2)


@pytest.mark.parametrize(
    "layer",
    [
        lambda n, x: n.Mul(x, n.Sigmoid(n.MatMul(x, n.weight(8, 8)))),
        lambda n, x: n.Mul(x, n.Sigmoid(n.ReduceMean(x, [-1]))),
        lambda n, x: n.Mul(x, n.Tanh(x)),
        lambda n, x: n.Div(x, n.ReduceSum(x, [-1])),
    ],
)
def test_a_gate_is_no_activation(layer):
    assert not groups(network(layer))


def test_a_group_that_starts_at_a_blocks_input_is_found():
    net = Builder(24)
    x = net.MatMul(net.input("x", 1, 3, 8), net.weight(8, 8))
    for _ in range(3):
        x = net.Add(x, net.MatMul(layer_norm(net, x), net.weight(8, 8)))
    model = symcount.load(net.model(x))
    formula = model.metric("saved_activations", symbolic=True)
    values = {name: info.value for name, info in model.formula().symbols.items()}
    assert "L" in values
    assert formula.subs({sympy.Symbol(n): v for n, v in values.items()}) == 7 * 3 * 8 * 4
