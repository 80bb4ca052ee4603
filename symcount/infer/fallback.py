"""Shapes that neighbouring nodes tell where no rule can, so that counting can go on."""

from symcount.dims import data_size
from symcount.graph import Scalar, Tensor
from symcount.infer.trace import Step, Value
from symcount.ops import Outcome
from symcount.ops.common.elements import small_shape
from symcount.ops.common.shapes import axes_in
from symcount.ops.resampling import scaled

_SKIPS = ("Add", "SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
_LONGEST_BRANCH = 1000  # nodes between the two ends of a skip connection
_SKIP_NOTE = (
    "After an uncounted node, a branch is taken to have the shape of the skip connection "
    "that it is added to."
)


def recovered(step: Step, notes: list[str]) -> Outcome | None:
    """The outcome of a node that lacks the shape of an input, if its other inputs tell enough."""
    assert step.rule is not None
    tensors = step.tensors
    if step.node.op == "Reshape" and len(tensors) == 2 and tensors[1] and tensors[1].value:
        target = tuple(size for size in tensors[1].value if not isinstance(size, float))
        return None if {0, -1} & set(target) else Outcome((Tensor(target),))
    if step.node.op not in _SKIPS or len(tensors) < 2:
        return None
    skip, branch = step.inputs[:2] if tensors[0] else step.inputs[1::-1]
    rest_is_known = all(value is None or value.tensor for value in step.inputs[2:])
    if not (skip and skip.tensor and branch and rest_is_known and _is_skip(skip, branch)):
        return None
    if _SKIP_NOTE not in notes:
        notes.append(_SKIP_NOTE)
    both = Tensor(skip.tensor.shape, skip.tensor.dtype)
    _count_last_product(branch, both)
    return step.rule.apply(step.node, [both, both, *tensors[2:]])


def resized_by_data(step: Step) -> Outcome | None:
    """A Resize whose scales come from data. Each axis that has such a scale gets a symbol."""
    operands = step.rule.operands if step.rule else {}
    scales = next((v for n, v in enumerate(step.inputs) if operands.get(n) == "scales"), None)
    if scales is None or scales.stored or not (x := step.tensors[0]):
        return None
    shape = list(x.shape)
    axes = axes_in(x.rank, step.node.attrs.get("axes") or range(x.rank))
    if len(known := _known_elements(scales)) != len(axes):
        return None
    for axis, scale in zip(axes, known, strict=True):
        if scale is None:
            shape[axis] = data_size(f"resized_axis{axis}", f"axis {axis} after {step.node.name}")
        else:
            shape[axis] = scaled(shape[axis], scale)
    return Outcome((Tensor(tuple(shape), x.dtype),))


def _known_elements(vector: Value) -> list[Scalar | None]:
    """Exporters join fixed scales for the batch and the channels to the computed ones."""
    is_joined = vector.producer and vector.producer.node.op == "Concat"
    elements: list[Scalar | None] = []
    for part in vector.producer.tensors if vector.producer and is_joined else [vector.tensor]:
        if part is None or not (shape := small_shape(part.shape)):
            return []
        elements += part.value or [None] * shape[0]
    return elements


def _count_last_product(branch: Value, result: Tensor) -> None:
    """The shape of a branch tells the MACs of the linear layer that ends it."""
    producer = branch.producer
    if producer and producer.node.op == "Add":  # of its bias
        unshaped = [value for value in producer.inputs if value and value.tensor is None]
        producer = unshaped[0].producer if len(unshaped) == 1 else None
    weight = producer.tensors[-1] if producer and producer.node.op == "MatMul" else None
    if producer and weight and weight.shape[1:] == result.shape[-1:]:
        producer.outcome = Outcome((result,), result.size * weight.shape[0], weight.shape[0])
        producer.outputs[0].tensor = result


def _is_skip(skip: Value, branch: Value) -> bool:
    """Whether the branch is computed from the skip, or beside it by one fused node."""
    if skip.stored is not None or skip.tensor is None or skip.tensor.rank < 2:
        return False
    seen, pending = {branch}, [branch]
    while pending and len(seen) < _LONGEST_BRANCH:
        value = pending.pop(0)
        if value is skip or (value.producer is not None and value.producer is skip.producer):
            return True
        sources = value.producer.inputs if value.producer else ()
        pending += (source for source in sources if source and source not in seen)
        seen.update(pending)
    return False
