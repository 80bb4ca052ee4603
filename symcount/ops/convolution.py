"""Convolutions. MACs count every tap, those on padding too."""

from typing import Any

from symcount.dims import Dim, divide_exactly, prod, require_equal
from symcount.graph import Shape, Tensor
from symcount.graph.roles import Role
from symcount.ops.common.shapes import require_rank, require_shape
from symcount.ops.common.window import Window
from symcount.ops.elementwise import fused_activation
from symcount.ops.registry import MICROSOFT, Result, UndeterminedError, rule
from symcount.ops.traits import Convolution


@rule("Conv", weights=1, biases=2)
def conv(x: Tensor, w: Tensor, b: Tensor | None = None, *, group: Dim = 1, **attrs: Any) -> Result:
    batch, channels = require_rank(x, w.rank)[:2]
    filters, per_group, kernel = w.shape[0], w.shape[1], w.shape[2:]
    require_equal(channels, per_group * group, "input channels")
    divide_exactly(filters, group, "groups of filters")
    require_shape(b, (filters,), "filters and biases")
    if attrs.get("kernel_shape", kernel) != kernel:
        require_shape(w, (filters, per_group, *attrs["kernel_shape"]), "the kernel's sizes")
    window = Window.of(kernel, attrs)
    shape = (batch, filters, *window.slide(x.shape[2:]))
    summed = per_group * prod(kernel)
    trait = Convolution(window, channels, filters, group)
    return Result(shape, macs=prod(shape) * summed, summed=summed, trait=trait)


@rule("ConvTranspose", weights=1, biases=2)
def conv_transpose(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    group: Dim = 1,
    output_padding: Shape = (),
    output_shape: Shape = (),
    **attrs: Any,
) -> Result:
    batch, channels = require_rank(x, w.rank)[:2]
    filters, kernel = w.shape[1] * group, w.shape[2:]
    require_equal(channels, w.shape[0], "input channels")
    require_shape(b, (filters,), "filters and biases")
    window = Window.of(kernel, attrs)
    size = output_shape[-len(kernel) :] or window.spread(x.shape[2:], output_padding)
    summed = divide_exactly(channels, group, "groups of channels") * prod(kernel)
    trait = Convolution(window, channels, filters, group, transposed=True)
    macs = x.size * prod(w.shape[1:])
    return Result((batch, filters, *size), macs=macs, summed=summed, trait=trait)


@rule("DeformConv", weights=1, biases=3, others={2: Role.CONSTANT, 4: Role.MASK})
def deform_conv(
    x: Tensor,
    w: Tensor,
    offsets: Tensor,
    b: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    offset_group: Dim = 1,
    **attrs: Any,
) -> Result:
    result = conv(x, w, b, **attrs)
    batch, size = x.shape[0], Window.of(w.shape[2:], attrs).slide(x.shape[2:])
    taps = offset_group * prod(w.shape[2:])
    require_shape(offsets, (batch, taps * len(size), *size), "the sizes of the offsets")
    require_shape(mask, (batch, taps, *size), "the sizes of the mask")
    return result


@rule("CausalConvWithState", weights=1, biases=2, others={3: Role.INITIAL_STATE})
@rule("CausalConvWithState", domain=MICROSOFT, weights=1, biases=2, others={3: Role.INITIAL_STATE})
def causal_conv(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    past: Tensor | None = None,
    *,
    dilation: int = 1,
    channels_last: int = 0,
    state_window: int = 0,
    state_length: int = 0,
    state_channels_last: int = -1,
    input_channels: int = 0,
    activation: str = "",
) -> Result:
    if input_channels or w.rank != 3:
        raise UndeterminedError("there is no rule for this layout of its input")
    kernel, batch, rest = w.shape[2], x.shape[0], x.shape[2:]
    channels = prod(rest) if channels_last else require_rank(x, 3)[1]
    kept = state_length or (kernel - 1) * dilation
    is_last = channels_last if state_channels_last < 0 else state_channels_last
    state = (
        (batch, kept, *(rest if channels_last else [channels]))
        if is_last
        else (batch, channels, kept)
    )
    state = (state_window, *state) if state_window else state
    require_shape(w, (channels, 1, kernel), "channels")
    require_shape(b, (channels,), "channels and biases")
    require_shape(past, state, "the sizes of the state")
    trait = Convolution(
        Window((kernel,), pads=((kernel - 1) * dilation, 0), dilations=(dilation,)),
        channels,
        channels,
        groups=channels,
        channels_last=bool(channels_last),
        state=prod(state),
    )
    result = Result(x.shape, state, macs=x.size * kernel, summed=kernel, trait=trait)
    return result.fusing(*fused_activation(activation))
