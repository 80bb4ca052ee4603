"""Work beside the MACs: elementwise operations, and the activations that products make."""

from collections.abc import Iterator

from symcount.dims import Dim, prod
from symcount.graph.roles import Role
from symcount.infer.queries import is_product, operands_of, tensor_of
from symcount.infer.trace import Step
from symcount.metrics.workload import Flow, Share, unknown_at
from symcount.ops.traits import (
    Activation,
    Attention,
    Contraction,
    Elementwise,
    Experts,
    Norm,
    Other,
    Pool,
    Reduction,
    Resize,
    Rotary,
    Softmax,
    Source,
    Trait,
)

# Operations for each element.
SOFTMAX = 3  # exponential, sum, division
_ROTATION = 3  # two products and their sum
_BATCH_NORM = 2  # scale, shift
_RMS_NORM = 4  # square, sum, divide, scale
_LAYER_NORM = 7  # sum, subtract, those of an RMS norm, shift


def _operations(step: Step, trait: Trait) -> Dim:
    made = tensor_of(step.outputs[0]).size
    match trait:
        case Elementwise("add" | "max" | "min") if trait is step.trait:
            return made * (len(operands_of(step)) - 1)
        case Activation(gated=True):
            return 2 * made
        case Elementwise() | Activation() | Resize() | Source("range" | "random"):
            return made
        case Softmax():
            return SOFTMAX * made
        case Rotary():
            return _ROTATION * made
        case Norm("batch"):
            return _BATCH_NORM * made
        case Norm(kind):
            return made * (_RMS_NORM if kind in ("rms", "lp", "local") else _LAYER_NORM)
        case Pool(window=window) if window:
            return made * prod(window.kernel)
        case Pool() | Reduction():
            return tensor_of(step.inputs[0]).size
        case Experts(_, active, tokens, inner, gated):  # their activations, then the weighted sum
            return active * (tokens * inner * (1 + gated) + 2 * made)
        case Other(operations=None):
            raise unknown_at(step, "does no fixed number of operations for an element")
        case Other(operations=int(operations)):
            return operations * made
    return 0


def _projected(step: Step) -> Dim:
    """The elements that the products inside a fused attention or mixture make."""
    made = tensor_of(step.outputs[0])
    match step.traits:
        case (Attention(), Contraction(columns=columns)) if columns is not None:
            return prod(made.shape[:-1]) * columns
        case (Experts(_, active, tokens, inner, gated),):  # beside its own output
            return active * (tokens * inner * (1 + gated) + made.size) - made.size
    return 0


def _bias_operations(step: Step) -> Dim:
    if step.rule is None or not is_product(step):
        return 0
    roles = [step.rule.roles.get(slot) for slot, value in enumerate(step.inputs) if value]
    return tensor_of(step.outputs[0]).size * roles.count(Role.BIAS)


def elementwise(flow: Flow) -> Iterator[Share]:
    for step, _, _, attention in flow.work:
        if attention:
            yield flow.share(step, SOFTMAX * attention.trait.scores + _projected(step))  # its bias
        else:
            own = (_operations(step, trait) for trait in step.traits)
            yield flow.share(step, sum(own, _bias_operations(step)))


def activations(flow: Flow) -> Iterator[Share]:
    """The output elements of every contraction, attention's scores among them."""
    for work in flow.work:
        if is_product(work.step):
            scores = work.attention.trait.scores if work.attention else 0
            made = tensor_of(work.step.outputs[0]).size
            yield flow.share(work.step, made + scores + _projected(work.step))
