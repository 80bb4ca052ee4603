"""The FLOPs of one training step: forward, the gradients that are needed, and recomputation."""

from collections.abc import Collection, Iterator

from symcount.dims import Dim, minimum, substitute
from symcount.errors import SymcountError
from symcount.infer.queries import given, is_product, operands_of, regions_around
from symcount.infer.trace import Step, Value, over_copies
from symcount.metrics.masked import computed_macs
from symcount.metrics.workload import Flow, Share
from symcount.ops.traits import Attention, Contraction, Convolution, Experts, Recurrent
from symcount.structure.dataflow import block_around, ever_runs


def needing_gradients(flow: Flow, *, first_block: bool = False) -> set[Value]:
    if flow.lora:
        adapted = (v for adapter in flow.adapters for v in adapter.weights or adapter.step.outputs)
        return flow.links.downstream(adapted, first_block=first_block)
    existing = (value for value in flow.parameters if ever_runs(value.region))
    trainable = (value for value in existing if value not in flow.ledger.frozen)
    return flow.links.downstream(trainable, first_block=first_block)


def trainable(flow: Flow) -> Iterator[Share]:
    if flow.lora is None:
        return (Share(layer, layer.cost.trainable) for layer in flow.ledger.layers)
    return (Share(flow.layers[a.step], over_copies(a.params, a.step.region)) for a in flow.adapters)


def require_blocks(flow: Flow) -> None:
    if flow.setup.recompute == "full" and not any(block_around(s.region) for s in flow.steps):
        raise SymcountError(
            "full recomputation keeps the input of each repeated block, and this model has no "
            "such blocks; use --recompute none"
        )


def _recomputed(flow: Flow, step: Step, macs: Dim) -> Dim:
    if flow.setup.recompute == "selective" and (attention := flow.attending.get(step)):
        return attention.macs if attention.is_fused else macs
    return macs if flow.setup.recompute == "full" and block_around(step.region) else 0


def _backward(flow: Flow, step: Step, macs: Dim, needing: Collection[Value]) -> Dim:
    """A product is paid for once more for each operand that needs a gradient."""
    needs = [value in needing for value in operands_of(step)]
    trains = any(value in needing and not flow.is_data(value) for value in given(step.inputs))
    match step.trait:
        case Contraction() | Convolution():
            return min(sum(needs) + any(value in needing for _, value in step.held), 2) * macs
        case Attention() as own if len(needs) == 3:
            q, k, v = needs
            return own.scores * ((q + k) * own.head + ((q or k) + v) * own.value_head)
        case Attention() as own:  # packed, and maybe with its projection
            return 2 * own.macs + (needs[0] + trains) * (macs - own.macs)
        case Recurrent() | Experts():
            return (1 + trains) * macs
    return 2 * macs


def _training_macs(flow: Flow, step: Step, macs: Dim, needing: Collection[Value]) -> Dim:
    if not any(value in needing for value in step.outputs):
        return macs
    return macs + _backward(flow, step, macs, needing) + _recomputed(flow, step, macs)


def _in_first_block(size: Dim, step: Step) -> Dim:
    for region in regions_around(step.region):
        size = substitute(size, {region.counter: 0}) * minimum(region.times, 1)
    return size


def training_flops(flow: Flow, *, masked: bool = False) -> Iterator[Share]:
    require_blocks(flow)
    usual, at_first = needing_gradients(flow), needing_gradients(flow, first_block=True)
    for step in flow.ledger.trace.steps:
        if is_product(step) and step.outcome:
            macs = _training_macs(flow, step, step.outcome.macs, usual)
            # Where nothing before a repeat is trained, its first block needs no input gradient.
            spared = macs - _training_macs(flow, step, step.outcome.macs, at_first)
            if masked:
                macs, spared = (computed_macs(flow, step, size) for size in (macs, spared))
            layer, size = flow.share(step, macs)
            yield Share(layer, 2 * (size - _in_first_block(spared, step)))
    for adapter in flow.adapters:
        yield flow.share(
            adapter.step, 2 * (3 * adapter.macs + _recomputed(flow, adapter.step, adapter.macs))
        )
