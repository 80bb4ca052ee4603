"""8-bit operators. Each is its float operator, with scales and zero points among its inputs."""

from typing import Any

from symcount.graph import Shape, Tensor
from symcount.graph.roles import Role
from symcount.ops.common.shapes import axes_in, in_layout, require_rank, require_shape
from symcount.ops.elementwise import combine
from symcount.ops.products import gemm, matmul
from symcount.ops.quantization import require_per_channel, scales_at
from symcount.ops.recurrent import STATE_INPUTS, recurrent
from symcount.ops.reductions import reduced
from symcount.ops.registry import MICROSOFT, Result, rule
from symcount.ops.resampling import pool
from symcount.ops.slicing import concat
from symcount.ops.traits import (
    ADD,
    MULTIPLY,
    Contraction,
    Copy,
    Elementwise,
    Pool,
    Reduction,
    Softmax,
    activation,
)

_AROUND_ONE = scales_at(1, 2, 3, 4)
_AROUND_TWO = scales_at(1, 2, 4, 5, 6, 7)
_MOST_JOINED = 1024


@rule(
    "QGemm",
    domain=MICROSOFT,
    weights=(0, 3),
    biases=6,
    others=scales_at(1, 2, 4, 5, 7, 8),
    trait=Contraction((0, 3)),
)
def qgemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    c: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero: Tensor | None = None,
    *,
    transA: int = 0,
    transB: int = 0,
) -> Result:
    require_per_channel(b.shape[0 if transB else 1], b_scale, b_zero)
    result = gemm(a, b, c, transA=transA, transB=transB).changed(operands=(0, 3))
    return result.typed(y_zero.dtype if y_zero else "float32")


@rule(
    "DynamicQuantizeMatMul",
    domain=MICROSOFT,
    weights=1,
    biases=4,
    others=scales_at(2, 3),
    trait=Contraction(),
)
def dynamic_matmul(
    a: Tensor, b: Tensor, scale: Tensor, zero: Tensor | None = None, bias: Tensor | None = None
) -> Result:
    require_per_channel(b.shape[-1], scale, zero, bias)
    return matmul(a, b).typed(scale.dtype)


@rule(
    "MatMulIntegerToFloat",
    domain=MICROSOFT,
    weights=(0, 1),
    biases=6,
    others=scales_at(2, 3, 4, 5),
    trait=Contraction(),
)
def matmul_to_float(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Result:
    return dynamic_matmul(a, b, b_scale, b_zero, bias)


@rule(
    "DynamicQuantizeLSTM",
    domain=MICROSOFT,
    weights=(1, 2, 7),
    biases=3,
    others=STATE_INPUTS | scales_at(8, 9, 10, 11),
    sizes=["hidden_size"],
)
def dynamic_lstm(x: Tensor, w: Tensor, r: Tensor, *rest: Tensor | None, **attrs: Any) -> Result:
    ways, features, rows = require_rank(w, 3)
    _, hidden, recurrent_rows = require_rank(r, 3)
    for scale in rest[5:]:
        if scale is not None:
            require_shape(
                scale, (ways, rows)[: scale.rank], "the sizes of the weights and their scales"
            )
    w, r = Tensor((ways, rows, features)), Tensor((r.shape[0], recurrent_rows, hidden))
    return recurrent(4, x, w, r, *rest[:5], **attrs)


@rule("QLinearAdd", domain=MICROSOFT, others=_AROUND_TWO, trait=ADD._replace(operands=(0, 3)))
@rule("QLinearMul", domain=MICROSOFT, others=_AROUND_TWO, trait=MULTIPLY._replace(operands=(0, 3)))
def qlinear_binary(*inputs: Tensor) -> Tensor:
    return combine(None, inputs[0], inputs[3])


@rule(
    "QLinearWhere",
    domain=MICROSOFT,
    others={0: Role.MASK} | scales_at(2, 3, 5, 6, 7, 8),
    trait=Elementwise("where", "condition", (0, 1, 4)),
)
def qlinear_where(*inputs: Tensor) -> Tensor:
    return combine(None, inputs[1], inputs[4], inputs[0])


@rule("QLinearSoftmax", domain=MICROSOFT, others=_AROUND_ONE, trait=Softmax())
@rule("QLinearSigmoid", domain=MICROSOFT, others=_AROUND_ONE, trait=activation("sigmoid"))
@rule("QLinearLeakyRelu", domain=MICROSOFT, others=_AROUND_ONE, trait=activation("leaky_relu"))
def qlinear_activation(x: Tensor, *scales: Tensor | None) -> Result:
    return Result(x.shape)


@rule("QLinearAveragePool", domain=MICROSOFT, others=_AROUND_ONE)
def qlinear_pool(x: Tensor, *scales: Tensor | None, channels_last: int = 0, **attrs: Any) -> Result:
    return in_layout(channels_last, pool, x, **attrs).changed(function="average")


@rule("QLinearGlobalAveragePool", domain=MICROSOFT, others=_AROUND_ONE)
def qlinear_global_pool(x: Tensor, *scales: Tensor | None, channels_last: int = 0) -> Result:
    axes = range(1, x.rank - 1) if channels_last else range(2, x.rank)
    return Result(reduced(x.shape, axes, 1), trait=Pool("average", None, bool(channels_last)))


@rule("QLinearReduceMean", domain=MICROSOFT, others=_AROUND_ONE)
def qlinear_mean(x: Tensor, *scales: Tensor | None, axes: Shape, keepdims: int = 1) -> Result:
    chosen = tuple(axes_in(x.rank, axes))
    return Result(reduced(x.shape, chosen, keepdims), trait=Reduction("mean", chosen))


@rule(
    "QLinearConcat",
    domain=MICROSOFT,
    others=scales_at(*(slot for slot in range(3 * _MOST_JOINED) if slot % 3 != 2)),
    trait=Copy("concat"),
)
def qlinear_concat(*inputs: Tensor, axis: int) -> Tensor:
    return concat(*(Tensor(part.shape, part.dtype) for part in inputs[2::3]), axis=axis)
