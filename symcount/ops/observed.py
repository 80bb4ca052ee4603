"""Operators of a traced model that ONNX does not have. They carry what the trace observed."""

from collections.abc import Mapping
from typing import Any

from symcount.dims import Dim, Facts, prod, ratio, require_equal
from symcount.graph import Node, Shape, Tensor
from symcount.ops.common.shapes import broadcast, require_rank, require_shape
from symcount.ops.registry import Result, find_rule, rule
from symcount.ops.traits import Contraction, Copy, Elementwise, Lookup, Other, Source, Trait, View

TRACED = "symcount"
_KINDS: Mapping[str, Trait] = {
    "view": View(),
    "copy": Copy(),
    "scatter": Copy("scatter"),
    "lookup": Lookup(),
    "source": Source("constant"),
    "product": Contraction(),
}


@rule("Observed", domain=TRACED)
def observed(
    *inputs: Tensor | None,
    kind: str,
    dtypes: tuple[str, ...],
    shapes: tuple[Shape, ...] = (),
    given: tuple[Shape, ...] = (),
    macs: Dim = 0,
) -> Result:
    """Its outputs have `shapes` if its inputs have the shapes `given`; by default, the first's.

    Without a `kind` it has no trait, so that metrics are unknown and not wrong.
    """
    for tensor, shape in zip(inputs, given, strict=False):
        require_shape(tensor, shape, "its input's sizes and those that it was traced at")
    if not shapes:
        assert inputs[0] is not None
        shapes = (inputs[0].shape,) * len(dtypes)
    outputs = map(Tensor, shapes, dtypes)
    return Result(*outputs, macs=macs, trait=_KINDS.get(kind) or (Other(kind) if kind else None))


@rule("Restated", domain=TRACED)
def restated(
    *inputs: Tensor | None,
    operator: tuple[str, str, int],
    shapes: tuple[Shape, ...],
    macs: Dim,
    **attrs: Any,
) -> Result:
    """Another operator, by its domain, name and opset, with its sizes in a simpler form."""
    domain, op, opset = operator
    node = Node(op, (), ("",) * len(shapes), attrs, domain=domain, opset=opset)
    inner = find_rule(node)
    assert inner is not None
    with Facts().in_force():  # its conditions would have the sizes in their first form
        own = inner.apply(node, inputs)
    outputs = map(Tensor, shapes, (tensor.dtype for tensor in own.outputs))
    return Result(*outputs, macs=macs, summed=own.summed, trait=own.trait, fused=own.fused)


@rule("Pointwise", domain=TRACED, trait=Elementwise())
def pointwise(*inputs: Tensor, function: str, dtype: str) -> Result:
    shape = broadcast(*(x.shape for x in inputs))
    return Result(Tensor(shape, dtype), trait=Elementwise(function))


@rule("RoutedMatMul", domain=TRACED, weights=1)
def routed_matmul(x: Tensor, w: Tensor, offsets: Tensor, *, k: Dim) -> Result:
    """Rows sorted by expert, `k` for each token, each times its expert's matrix."""
    (rows, inner), (experts, depth, columns) = require_rank(x, 2), require_rank(w, 3)
    summed = require_equal(inner, depth, "the inner sizes of a matrix product")
    require_shape(offsets, (experts,), "experts and their offsets")
    shape, trait = (rows, columns), Contraction(columns=columns)
    macs = prod(shape) * summed
    return Result(shape, macs=macs, summed=summed, active=ratio(k, experts), trait=trait)


@rule("Unused", domain=TRACED, weights=0, trait=View("identity"))
def unused(parameter: Tensor) -> Tensor:
    """It holds a parameter that the forward pass does not read."""
    return parameter
