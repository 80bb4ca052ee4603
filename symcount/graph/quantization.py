"""How a checkpoint stores its weight matrices in fewer bits, where the graph has floats."""

from typing import NamedTuple

from symcount.dims import Dim, ceil_div


class Quantization(NamedTuple):
    """A matrix is cut into groups, and each has a scale and maybe a zero point."""

    title: str
    bits: int  # of a weight; 0 if the format is not known
    group: tuple[int, int] = (0, 1)  # its inputs and outputs; 0 stands for all
    group_bits: float = 16  # of its scale and zero point
    input_bytes: int = 0  # for each input of a matrix
    matrix_bytes: int = 0
    kept: tuple[str, ...] = ()  # modules that stay as they are, as transformers names them
    only: tuple[str, ...] = ()  # if any, the modules that are converted
    product_dtype: str = ""  # if activations are quantized too
    cache_dtype: str = ""
    is_stated: bool = True  # False for a usual format that stands in for one

    def bytes(self, inputs: Dim, outputs: Dim) -> Dim:
        """Of one matrix."""
        rows, columns = (
            ceil_div(size, each) if each else 1
            for size, each in zip((inputs, outputs), self.group, strict=True)
        )
        above, below = self.group_bits.as_integer_ratio()
        codes = ceil_div(inputs * outputs * self.bits, 8)
        scales = ceil_div(rows * columns * above, 8 * below)
        return codes + scales + inputs * self.input_bytes + self.matrix_bytes


def in_groups(title: str, bits: int, size: int = 128, *, zero_points: bool = True) -> Quantization:
    """Integers with a 16-bit scale for each `size` inputs, or for each output if that is 0."""
    return Quantization(title, bits, (size, 1), 16 + bits * zero_points)


def in_blocks_of_64(title: str, *, double: bool = True) -> Quantization:
    """As bitsandbytes. It may quantize the scales again, in blocks of 256, by a second table."""
    group_bits, tables = (8 + 32 / 256, 16 + 256) if double else (32, 16)
    return Quantization(title, 4, (64, 1), group_bits, matrix_bytes=4 * tables)


MXFP4 = Quantization("MXFP4", 4, (32, 1), 8)
NVFP4 = Quantization("NVFP4", 4, (16, 1), 8, matrix_bytes=4)
