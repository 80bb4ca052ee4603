"""The FLOPs of one training step: forward, the gradients that are needed, and recomputation."""

from collections.abc import Collection, Iterator

from symcount.dims import Dim, minimum, substitute
from symcount.errors import SymcountError
from symcount.infer.queries import is_product, regions_around
from symcount.infer.trace import Step, Value
from symcount.metrics.workload import Flow, Share
from symcount.structure.dataflow import block_around, ever_runs


def needing_gradients(flow: Flow, *, first_block: bool = False) -> set[Value]:
    existing = (value for value in flow.parameters if ever_runs(value.region))
    trainable = (value for value in existing if value not in flow.ledger.frozen)
    return flow.links.downstream(trainable, first_block=first_block)


def require_blocks(flow: Flow) -> None:
    if flow.setup.recompute == "full" and not any(block_around(s.region) for s in flow.steps):
        raise SymcountError(
            "full recomputation keeps the input of each repeated block, and this model has no "
            "such blocks; use --recompute none"
        )


def _is_recomputed(flow: Flow, step: Step) -> bool:
    if flow.setup.recompute == "selective":
        return step in flow.attending
    return flow.setup.recompute == "full" and block_around(step.region) is not None


def _passes(flow: Flow, step: Step, needing: Collection[Value]) -> int:
    """How many times training pays for a product: once forward, and once for each gradient."""
    if not any(value in needing for value in step.outputs):
        return 1
    has_two_operands = len(step.inputs) <= 2 or step.node.op in ("Conv", "ConvTranspose", "Gemm")
    gradients = sum(value in needing for value in step.inputs[:2]) if has_two_operands else 2
    return 1 + gradients + _is_recomputed(flow, step)


def _in_first_block(size: Dim, step: Step) -> Dim:
    for region in regions_around(step.region):
        size = substitute(size, {region.counter: 0}) * minimum(region.times, 1)
    return size


def training_flops(flow: Flow) -> Iterator[Share]:
    require_blocks(flow)
    usual, at_first = needing_gradients(flow), needing_gradients(flow, first_block=True)
    for layer in flow.ledger.layers:
        step = layer.step
        if is_product(step) and step.outcome:
            passes = _passes(flow, step, usual)
            macs = passes * layer.cost.macs
            # Where nothing before a repeat is trained, its first block needs no input gradient.
            if spared := passes - _passes(flow, step, at_first):
                macs -= spared * _in_first_block(step.outcome.macs, step)
            yield Share(layer, 2 * macs)
