"""Mixtures of experts. All experts are parameters; each token pays for the `k` that it visits."""

from collections.abc import Sequence
from typing import Any

from symcount.dims import Dim, divide_exactly, prod, proves_equal, ratio, require_equal, total
from symcount.graph import Tensor
from symcount.ops.common.shapes import require_rank, require_shape
from symcount.ops.quantization import scales_at
from symcount.ops.registry import MICROSOFT, Result, rule
from symcount.ops.traits import Experts

_SIZES = "the sizes of the experts"


def _mixture(
    x: Tensor, router: Tensor, matrices: Sequence[Tensor | None], biases: Sequence[Any], k: Dim
) -> Result:
    """`matrices` are up, down and gate, each [experts, outputs, inputs] or with those swapped."""
    hidden, tokens, experts = x.shape[-1], prod(x.shape[:-1]), router.shape[-1]
    require_equal(tokens, prod(router.shape[:-1]), "tokens and their routes")
    up, down, *gate = (matrix for matrix in matrices if matrix is not None)
    # As before ONNX Runtime 1.23. Where one matrix is square, the other tells.
    sides = require_rank(up, 3)[1:], require_rank(down, 3)[:0:-1]
    is_swapped = any(proves_equal(a, hidden) and not proves_equal(b, hidden) for a, b in sides)
    order = -1 if is_swapped else 1
    wide, inner = up.shape[1:][::order][0], down.shape[1:][::order][1]
    divide_exactly(wide, inner, "the inner sizes of the experts")  # twice as wide with its gate
    layers = [(wide, hidden), (hidden, inner), (inner, hidden)]
    for matrix, bias, layer in zip(matrices, biases, layers, strict=False):
        require_shape(matrix, (experts, *layer[::order]), _SIZES)
        require_shape(bias, (experts, layer[0]), _SIZES)
    macs = tokens * k * total(prod(layer) for layer in layers[: 2 + len(gate)])
    trait = Experts(experts, k, tokens, inner, gated=bool(gate) or wide != inner)
    return Result(x.shape, macs=macs, summed=hidden, active=ratio(k, experts), trait=trait)


@rule("MoE", domain=MICROSOFT, weights=(2, 4, 6), biases=(3, 5, 7), sizes=["k"])
def mixture(x: Tensor, router: Tensor, *experts: Tensor | None, k: Dim = 1) -> Result:
    padded = (*experts, *[None] * 6)
    return _mixture(x, router, padded[0:6:2], padded[1:6:2], k)


@rule(
    "QMoE",
    domain=MICROSOFT,
    weights=(2, 5, 8),
    biases=(4, 7, 10),
    others=scales_at(3, 6, 9, 11, 12, 13, *range(15, 21)),
    sizes=["k"],
)
def quantized_mixture(
    x: Tensor,
    router: Tensor,
    *experts: Tensor | None,
    k: Dim = 1,
    expert_weight_bits: int = 4,
    **attrs: Any,
) -> Result:
    padded = (*experts, *[None] * 9)
    matrices: list[Tensor | None] = []
    for layer, (packed, scales) in enumerate(zip(padded[0:9:3], padded[1:9:3], strict=True), 1):
        bits = attrs.get(f"fc{layer}_expert_weight_bits", expert_weight_bits)
        matrices.append(packed and _unpacked(packed, scales, bits))
    result = _mixture(x, router, matrices, padded[2:9:3], k)
    result.unpacked = {2 + 3 * n: matrix.size for n, matrix in enumerate(matrices) if matrix}
    return result


def _unpacked(packed: Tensor, scales: Tensor | None, bits: int) -> Tensor:
    experts, rows, row_bytes = require_rank(packed, 3)
    if scales is not None:
        require_equal(experts, scales.shape[0], "experts and their scales")
        if scales.rank == 2:  # one for each output, which older files have as the packed axis
            divide_exactly(rows * row_bytes * 8, scales.shape[1] * bits, "rows and their scales")
    return Tensor((experts, rows, divide_exactly(row_bytes * 8, bits, "packed weights")))
