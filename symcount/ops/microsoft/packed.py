"""Weights packed several to a byte, in blocks with a scale each. They count as if unpacked."""

from symcount.dims import Dim, ceil_div, prod, require_equal
from symcount.graph import Shape, Tensor
from symcount.graph.roles import Role
from symcount.ops.common.shapes import axis_in, require_shape
from symcount.ops.indexing import gather
from symcount.ops.products import matmul
from symcount.ops.quantization import in_blocks, scales_at
from symcount.ops.registry import MICROSOFT, Result, rule
from symcount.ops.traits import Contraction, Copy, Lookup

_SCALES = "the sizes of packed weights and their scales"


def _product(a: Tensor, rows: Dim, columns: Dim) -> Result:
    result = matmul(a, Tensor((rows, columns)))
    result.unpacked = {1: rows * columns}
    return result


def _require_table(x: Tensor | None, shape: Shape) -> None:
    """State the shape of scales or zero points, which older files store flat."""
    if x is not None:
        require_shape(x, (prod(shape),) if x.rank == 1 else shape, _SCALES)


@rule(
    "MatMulNBits",
    domain=MICROSOFT,
    weights=1,
    biases=5,
    others=scales_at(2, 3) | {4: Role.INDEX},
    sizes=["K", "N"],
    trait=Contraction(),
)
def matmul_nbits(
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: Dim,
    N: Dim,
    block_size: int,
    bits: int = 4,
) -> Result:
    result = _product(a, K, N)
    require_shape(bias, (N,), "outputs and biases")
    if b.size == 0:  # the projection is left out, and the result is the bias
        return Result(*result.outputs, trait=Copy())
    blocks = ceil_div(K, block_size)
    require_shape(b, (N, blocks, block_size * bits // 8), "the sizes of the packed weights")
    _require_table(scales, (N, blocks))
    are_packed = zeros is not None and zeros.dtype == "uint8"
    _require_table(zeros, (N, ceil_div(blocks * bits, 8) if are_packed else blocks))
    return result


@rule(
    "MatMulBnb4",
    domain=MICROSOFT,
    weights=1,
    others=scales_at(2),
    sizes=["K", "N"],
    trait=Contraction(),
)
def matmul_bnb4(
    a: Tensor, b: Tensor, scales: Tensor, *, K: Dim, N: Dim, block_size: int, transB: int = 1
) -> Result:
    result = _product(a, K, N) if transB else _product(a, N, K)
    require_equal(ceil_div(K * N, 2), b.size, "the sizes of the packed weights")
    require_equal(ceil_div(K * N, block_size), scales.size, _SCALES)
    return result


@rule(
    "GatherBlockQuantized",
    domain=MICROSOFT,
    weights=0,
    others={1: Role.INDEX} | scales_at(2, 3),
    trait=Lookup(),
)
def gather_blocks(
    data: Tensor,
    indices: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Result:
    per_byte = 8 // bits if data.dtype == "uint8" else 1
    table = Tensor((*data.shape[:-1], data.shape[-1] * per_byte), scales.dtype)
    along = table.shape[axis_in(table.rank, quantize_axis)]
    blocks = in_blocks(table.shape, quantize_axis, block_size or along)
    for wanted, actual in zip(blocks, scales.shape, strict=True):
        if actual != 1:
            require_equal(wanted, actual, _SCALES)
    require_shape(zeros, in_blocks(blocks, -1, per_byte), _SCALES)
    result = gather(table, indices, axis=gather_axis)
    result.unpacked = {0: table.size}
    return result


@rule(
    "MatMulBlockQuantizedFp4Weight",
    domain=MICROSOFT,
    weights=1,
    biases=5,
    others=scales_at(2, 3, 4),
    trait=Contraction(),
)
def matmul_fp4(a: Tensor, b: Tensor, *rest: Tensor | None, block_size: int = 16) -> Result:
    unpacked = Tensor((b.shape[0], 2 * b.shape[1]))
    return matmul_fp8(a, unpacked, rest[0], None, *rest[3:], block_size=block_size)


@rule(
    "MatMulBlockQuantizedFp8Weight",
    domain=MICROSOFT,
    weights=1,
    biases=4,
    others=scales_at(2, 3),
    trait=Contraction(),
)
def matmul_fp8(
    a: Tensor,
    b: Tensor,
    scales: Tensor | None,
    a_scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    block_size: int = 128,
) -> Result:
    columns, rows = b.shape
    _require_table(scales, in_blocks(b.shape, 1, block_size))
    require_shape(bias, (columns,), "outputs and biases")
    return _product(a, rows, columns)
