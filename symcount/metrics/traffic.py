"""Bytes held and moved. Each node reads its inputs and weights once, and writes its outputs."""

from collections.abc import Iterator

from symcount.dims import Dim, ceil_div, minimum, ratio, total
from symcount.graph.dtypes import byte_size
from symcount.infer.queries import given, has_kind, input_at, is_view, tensor_of
from symcount.infer.trace import Step, Value, over_copies
from symcount.metrics.workload import Flow, Share, Work
from symcount.ops.traits import Experts, Lookup, View
from symcount.structure.dataflow import source_of
from symcount.structure.experts import routed_weights

_SCORE_PASSES = 4  # eager attention writes and reads the scores, then the probabilities


def weight_bytes(flow: Flow) -> Iterator[Share]:
    for layer in flow.ledger.layers:
        sizes = (over_copies(flow.weights.bytes(value), value.region) for value in layer.parameters)
        yield Share(layer, total(sizes))
    for adapter in flow.adapters:  # peft keeps adapters in float32
        size = byte_size(adapter.params, "float32" if adapter.rank else flow.real_type)
        yield Share(flow.layers[adapter.step], over_copies(size, adapter.step.region))


def _elements_read(step: Step, value: Value, tokens: Dim) -> Dim:
    """A lookup reads the rows that it picks. In a mixture each token may pick other experts."""
    size = tensor_of(value).size
    if routed := routed_weights(value):
        return minimum(ratio(size, tokens), tensor_of(routed.stack).size)
    for trait in step.traits:
        if isinstance(trait, Lookup) and value is input_at(step, trait.table) and step.outcome:
            picked = tensor_of(step.outputs[0]).size
            unpacked = step.outcome.unpacked.get(trait.table)
            return ceil_div(picked * size, unpacked) if unpacked else picked
        if isinstance(trait, Experts) and value not in step.inputs[:2]:
            visited = minimum(trait.active * ratio(trait.tokens, tokens), trait.experts)
            return ratio(size * visited, trait.experts)
    return size


def _transposes(step: Step) -> bool:
    return has_kind(step, View, "transpose")


def _read(flow: Flow, step: Step, value: Value, tokens: Dim = 1) -> Dim:
    tensor, elements = tensor_of(value), _elements_read(step, value, tokens)
    if flow.is_data(value):
        return flow.setup.bytes(tensor, elements)
    stored = routed.stack if (routed := routed_weights(value)) else source_of(value, _transposes)
    use = flow.ledger.uses.get(value)
    is_parameter = use is not None and use.is_parameter
    is_setting = not is_parameter and (tensor.size == 1 or tensor.dtype == "int64")
    return 0 if is_setting else flow.weights.bytes(stored, elements)


def weights_read(flow: Flow, step: Step, tokens: Dim) -> Dim:
    """For one of the `tokens` in each sequence."""
    return total(_read(flow, step, v, tokens) for v in given(step.inputs) if not flow.is_data(v))


def _moved(flow: Flow, work: Work) -> Dim:
    if work.step.rule is None or is_view(work.step):
        return 0
    size = total(_read(flow, work.step, value) for value in dict.fromkeys(work.inputs))
    size += total(map(flow.bytes, work.outputs))
    if work.attention and flow.is_eager(work.attention):
        scores = flow.setup.bytes(tensor_of(work.outputs[0]), work.attention.trait.scores)
        size += _SCORE_PASSES * scores
    return size


def bytes_moved(flow: Flow) -> Iterator[Share]:
    return (flow.share(work.step, _moved(flow, work)) for work in flow.work)


def bytes_moved_by_node(flow: Flow) -> Iterator[Share]:
    """For a runtime that runs every node as it stands, those inside attention too."""
    for step in flow.steps:
        yield flow.share(step, _moved(flow, Work(step, given(step.inputs), step.outputs)))
