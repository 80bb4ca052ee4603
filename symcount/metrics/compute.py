"""Work beside the MACs: elementwise operations, and the activations that products make."""

from collections.abc import Iterator

from symcount.dims import Dim, prod
from symcount.infer.queries import given, is_product, tensor_of
from symcount.infer.trace import Step
from symcount.metrics.workload import Flow, Share

SOFTMAX = 3  # operations for an element: exponential, sum, division
_RMS_NORM = 4  # square, sum, divide, scale
_NORM = 7  # sum, subtract, those of an RMS norm, shift
_PER_ELEMENT = {
    "Softmax": SOFTMAX,
    "LogSoftmax": SOFTMAX,
    "BatchNormalization": 2,
    "LayerNormalization": _NORM,
    "GroupNormalization": _NORM,
    "InstanceNormalization": _NORM,
    "SkipLayerNormalization": _NORM + 1,
    "RMSNormalization": _RMS_NORM,
    "SimplifiedLayerNormalization": _RMS_NORM,
    "SkipSimplifiedLayerNormalization": _RMS_NORM + 1,
    "RotaryEmbedding": 3,
}


def _operations(step: Step) -> Dim:
    op, made = step.node.op, tensor_of(step.outputs[0]).size
    if step.rule is None or step.rule.kind == "view":
        return 0
    if is_product(step):
        slots = (slot for slot, value in enumerate(step.inputs) if value)
        return made * sum(step.rule.roles.get(slot) == "bias" for slot in slots)
    if "kernel_shape" in step.node.attrs:
        return made * prod(step.node.attrs["kernel_shape"])
    if op.startswith(("Reduce", "Global", "Arg", "TopK")):
        return tensor_of(step.inputs[0]).size
    if op in ("Sum", "Max", "Min"):
        return made * (len(given(step.inputs)) - 1)
    return made * _PER_ELEMENT.get(op, 1)


def elementwise(flow: Flow) -> Iterator[Share]:
    for work in flow.work:
        size = SOFTMAX * work.attention.scores if work.attention else _operations(work.step)
        yield flow.share(work.step, size)


def activations(flow: Flow) -> Iterator[Share]:
    """The output elements of every contraction, attention's scores among them."""
    for work in flow.work:
        if is_product(work.step):
            scores = work.attention.scores if work.attention else 0
            yield flow.share(work.step, tensor_of(work.outputs[0]).size + scores)
