"""Shapes that neighbouring nodes tell where no rule can, so that counting can go on."""

from symcount.dims import data_size
from symcount.graph import Scalar, Tensor
from symcount.infer.queries import reachable
from symcount.infer.trace import Step, Value
from symcount.ops import Outcome
from symcount.ops.common.elements import small_shape
from symcount.ops.common.shapes import axes_in
from symcount.ops.resampling import scaled
from symcount.ops.traits import Contraction, Copy, Elementwise, Norm, View

_SKIP_NOTE = (
    "After an uncounted node, a branch is taken to have the shape of the skip connection "
    "that it is added to."
)


def _has(step: Step | None, kind: type[View | Copy | Elementwise], variant: str) -> bool:
    """By its rule's own trait, which needs no shapes."""
    trait = step.rule.trait if step and step.rule else None
    return isinstance(trait, kind) and trait[0] == variant


def from_neighbours(step: Step, notes: list[str]) -> Outcome | None:
    """The outcome of a node that lacks the shape of an input, if its other inputs tell enough."""
    assert step.rule is not None
    tensors = step.tensors
    is_reshape = _has(step, View, "reshape") and step.rule.operands.get(1) == "shape"
    if is_reshape and len(tensors) == 2 and tensors[1] and tensors[1].value:
        target = tuple(size for size in tensors[1].value if not isinstance(size, float))
        return None if {0, -1} & set(target) else Outcome((Tensor(target),))
    adds_and_normalizes = isinstance(step.rule.trait, Norm) and 1 not in step.rule.roles
    if not (_has(step, Elementwise, "add") or adds_and_normalizes) or len(tensors) < 2:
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
    is_joined = _has(vector.producer, Copy, "concat")
    elements: list[Scalar | None] = []
    for part in vector.producer.tensors if vector.producer and is_joined else [vector.tensor]:
        if part is None or not (shape := small_shape(part.shape)):
            return []
        elements += part.value or [None] * shape[0]
    return elements


def _count_last_product(branch: Value, result: Tensor) -> None:
    """The shape of a branch tells the MACs of the linear layer that ends it."""
    producer = branch.producer
    if producer and _has(producer, Elementwise, "add"):  # of its bias
        unshaped = [value for value in producer.inputs if value and value.tensor is None]
        producer = unshaped[0].producer if len(unshaped) == 1 else None
    is_plain = producer and len(producer.inputs) == 2 and not producer.node.attrs
    is_matmul = is_plain and producer and isinstance(producer.trait, Contraction)
    weight = producer.tensors[1] if producer and is_matmul else None
    if producer and weight and weight.shape[1:] == result.shape[-1:]:
        producer.outcome = Outcome((result,), result.size * weight.shape[0], weight.shape[0])
        producer.outputs[0].tensor = result


def _is_skip(skip: Value, branch: Value) -> bool:
    """Whether the branch is computed from the skip, or beside it by one fused node."""
    if skip.stored is not None or skip.tensor is None or skip.tensor.rank < 2:
        return False
    seeds = skip.producer.outputs if skip.producer else [skip]
    return branch in reachable(seeds, lambda v: (out for s in v.consumers for out in s.outputs))
