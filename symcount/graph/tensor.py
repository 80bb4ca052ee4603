"""Tensors as the analysis knows them: a shape, a type and, if small and fixed, the elements."""

from typing import NamedTuple, TypeAlias

from symcount.dims import Dim, prod

Shape: TypeAlias = tuple[Dim, ...]
Scalar: TypeAlias = Dim | float


class Tensor(NamedTuple):
    shape: Shape
    dtype: str = "float32"
    value: tuple[Scalar, ...] | None = None  # flat, in row-major order

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return prod(self.shape)


class Stored(NamedTuple):
    """A tensor that the model carries. Its payload is not here unless it is small."""

    tensor: Tensor
    role: str | None = None  # "weight", "bias" or why it is no parameter; None: decided by use
    frozen: bool = False
    sample: tuple[float, ...] = ()  # the first few elements, where the file holds them
    active: Dim = 1  # the share that one token uses: k/E for a mixture's experts


def show_shape(shape: Shape) -> str:
    sizes = (f"({size})" if " " in str(size) else str(size) for size in shape)
    return "×".join(sizes) or "scalar"
