"""Expert routing that is spelled out: a router's choices pick each token's weights from a stack."""

from typing import NamedTuple

from symcount.dims import Dim, ratio
from symcount.infer.queries import input_at, only_moves, tensor_of
from symcount.infer.trace import Value
from symcount.ops.traits import Lookup, Reduction
from symcount.structure.dataflow import source_of, steps_before


class Routed(NamedTuple):
    stack: Value  # the weights of all experts
    share: Dim  # of the experts, that one token visits


def routed_weights(value: Value) -> Routed | None:
    """What this is each token's pick of, if it is the weights of the experts that it visits."""
    step = value.producer
    if step is None or not isinstance(step.trait, Lookup) or step.trait.axis != 0:
        return None
    stack, chosen = input_at(step, step.trait.table), input_at(step, step.trait.indices)
    if stack is None or tensor_of(stack).rank < 3 or not source_of(stack, only_moves).stored:
        return None
    experts = tensor_of(stack).shape[0]
    for router in steps_before([chosen], only_moves) if experts != 0 else ():
        match router.trait:
            case Reduction("topk", (axis,)):
                active = tensor_of(router.outputs[0]).shape[axis]
                return Routed(stack, ratio(active, experts))
            case Reduction("argmax"):
                return Routed(stack, ratio(1, experts))
    return None
