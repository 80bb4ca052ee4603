"""A static file at another input size, against ONNX Runtime on the same nodes."""

import pytest

import symcount
from tests.graphs import Builder, run
from tests.lift.networks import conv


def side(net, x, axis=3):
    return net.Shape(x, start=axis, end=axis + 1)


def uneven_split(net, x):
    return net.Split(x, axis=3, num_outputs=3, outputs=3)[1]


def padded_to_a_multiple(net, x):
    missing = net.Mod(net.Sub([8, 8], net.Mod(net.Shape(x, start=2), [8, 8])), [8, 8])
    return net.Pad(x, net.Concat([0] * 6, missing, axis=0))


def first_third(net, x):
    return net.Slice(x, [0], net.Div(side(net, x), [3]), [3])


def resized_by_a_sum(net, x):
    sizes = net.Add(net.Shape(x), [0, 0, 5, 3])
    return net.Resize(x, "", "", sizes)


def four_strips(net, x):
    strip = net.Div(side(net, x, 2), [4])
    strips = net.Reshape(x, net.Concat([1, 3, 4], strip, side(net, x), axis=0))
    return net.ReduceMean(strips, [2], keepdims=0)


def joined_to_zeros(net, x):
    shape = net.Concat([1, 3], net.Div(side(net, x, 2), [2]), side(net, x), axis=0)
    return net.Concat(x, net.ConstantOfShape(shape), axis=2)


def tiled_by_its_size(net, x):
    return net.Tile(x, net.Concat([1, 1, 1], net.Div(side(net, x), [8]), axis=0))


@pytest.mark.parametrize(
    "change",
    [
        uneven_split,
        padded_to_a_multiple,
        first_third,
        resized_by_a_sum,
        four_strips,
        joined_to_zeros,
        tiled_by_its_size,
    ],
)
def test_sizes_that_the_file_computes_follow_the_input(change):
    def export(height, width):
        net = Builder()
        return net.model(conv(net, change(net, net.input("x", 1, 3, height, width)), 3, 4, 1))

    (result,) = run(export(44, 35)).values()
    ledger = symcount.load(export(24, 16)).count(inputs={"x": (1, 3, 44, 35)})
    assert list(ledger.outputs.values()) == [result.shape]
    assert ledger.macs == 3 * result.size
