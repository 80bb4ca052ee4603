"""Convolutions. MACs count every tap, those on padding too."""

from symcount.dims import Dim, divide_exactly, prod, require_equal
from symcount.graph import Shape, Tensor
from symcount.ops.registry import Result, rule
from symcount.ops.shapes import require_rank, require_shape
from symcount.ops.window import Window


@rule("Conv", weights=1, biases=2)
def conv(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    group: Dim = 1,
    strides: Shape = (),
    pads: Shape = (),
    dilations: Shape = (),
    auto_pad: str = "NOTSET",
) -> Result:
    batch, channels = require_rank(x, w.rank)[:2]
    filters, per_group, kernel = w.shape[0], w.shape[1], w.shape[2:]
    require_equal(channels, per_group * group, "input channels")
    divide_exactly(filters, group, "groups of filters")
    require_shape(b, (filters,), "filters and biases")
    shape = (batch, filters, *Window(kernel, strides, pads, dilations, auto_pad).slide(x.shape[2:]))
    summed = per_group * prod(kernel)
    return Result(shape, macs=prod(shape) * summed, summed=summed)


@rule("ConvTranspose", weights=1, biases=2)
def conv_transpose(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    group: Dim = 1,
    strides: Shape = (),
    pads: Shape = (),
    dilations: Shape = (),
    auto_pad: str = "NOTSET",
    output_padding: Shape = (),
    output_shape: Shape = (),
) -> Result:
    batch, channels = require_rank(x, w.rank)[:2]
    filters, kernel = w.shape[1] * group, w.shape[2:]
    require_equal(channels, w.shape[0], "input channels")
    require_shape(b, (filters,), "filters and biases")
    window = Window(kernel, strides, pads, dilations, auto_pad)
    size = output_shape[-len(kernel) :] or window.spread(x.shape[2:], output_padding)
    summed = divide_exactly(channels, group, "groups of channels") * prod(kernel)
    return Result((batch, filters, *size), macs=x.size * prod(w.shape[1:]), summed=summed)
