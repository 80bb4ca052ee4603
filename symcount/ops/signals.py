"""Fourier transforms. They have no weights, and are not contractions, so they cost no MACs."""

from symcount.dims import Dim
from symcount.graph import Shape, Tensor
from symcount.graph.dtypes import from_code
from symcount.graph.roles import Role
from symcount.ops.common.shapes import axes_in, only, with_size
from symcount.ops.common.window import Window
from symcount.ops.registry import Result, rule
from symcount.ops.traits import Other, Source


def _bins(length: Dim, onesided: int) -> Dim:
    return length // 2 + 1 if onesided else length


@rule("DFT", operands={1: "length", 2: "axis"}, trait=Other("fourier", None))
def dft(
    x: Tensor,
    *,
    opset: int,
    length: Shape = (),
    axis: int | Shape | None = None,
    onesided: int = 0,
    inverse: int = 0,
) -> Result:
    (along,) = axes_in(x.rank, [(-2 if opset >= 20 else 1) if axis is None else only(axis)])
    if inverse and onesided:  # back to a real signal
        samples = only(length or 2 * (x.shape[along] - 1))
        return Result((*with_size(x.shape, along, samples)[:-1], 1))
    bins = _bins(only(length or x.shape[along]), onesided)
    return Result((*with_size(x.shape, along, bins)[:-1], 2))


@rule(
    "STFT",
    operands={1: "step", 3: "length"},
    others={2: Role.CONSTANT},
    trait=Other("fourier", None),
)
def stft(
    x: Tensor, window: Tensor | None = None, *, step: Shape, length: Shape = (), onesided: int = 1
) -> Result:
    frame = only(length or (window.shape if window else x.shape[1]))
    (frames,) = Window((frame,), step).slide(x.shape[1:2])
    return Result((x.shape[0], frames, _bins(frame, onesided), 2))


@rule("MelWeightMatrix", operands={0: "mels", 1: "length"}, trait=Source("constant"))
def mel_matrix(*limits: Tensor, mels: Shape, length: Shape, output_datatype: int = 1) -> Tensor:
    return Tensor((_bins(only(length), True), only(mels)), from_code(output_datatype))
