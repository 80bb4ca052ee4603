"""The tensors that PyTorch's autograd keeps for the backward pass.

A function that is spelled as several nodes, a `Chain`, keeps its input alone. Statistics with one
element for a row, as a norm's mean, are left out.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from symcount.dims import Dim, ratio, total
from symcount.graph.dtypes import byte_size
from symcount.infer.queries import given, reads_elements, tensor_of
from symcount.infer.trace import Step, Value
from symcount.metrics.training_flops import needing_gradients, require_blocks
from symcount.metrics.workload import Flow, Share, Work, is_view
from symcount.structure.attention import Attention
from symcount.structure.composites import Chains
from symcount.structure.dataflow import block_around
from symcount.structure.parameters import product_before

_KEEP_NOTHING = frozenset(
    {"Add", "Sub", "Sum", "Mean", "Neg", "ReduceMean", "ReduceSum", "GlobalAveragePool"}
    | {"Resize", "Upsample", "RotaryEmbedding", "CumSum", "TopK"}
)
_KEEP_OUTPUT = frozenset({"Relu", "Sigmoid", "Tanh", "Exp", "Softmax", "LogSoftmax", "Sqrt"})
_RECURRENT_STATES = {"RNN": 1, "GRU": 6, "LSTM": 7}  # tensors like the output, gates among them


class Kept(NamedTuple):
    step: Step
    size: Dim  # in bytes, for one run
    whole: bool = False  # whether tensor parallelism leaves all of it on every device


def _is_rms_norm(step: Step) -> bool:
    return step.node.op == "RMSNormalization" or "SimplifiedLayerNorm" in step.node.op


def _only_attends(attention: Attention) -> bool:
    """False for a fused operator that also projects queries, keys and values."""
    step = attention.last
    return len(step.inputs) > 2 and step.outcome is not None and step.outcome.macs == attention.macs


class _Autograd:
    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.needing = needing_gradients(flow)
        self.kept: dict[Hashable, Kept] = {}
        self.chains = Chains(flow)
        self.stream = self.chains.stream
        for work in flow.work:
            if work.step.rule and not self.needing.isdisjoint(work.outputs):
                self._visit(work)

    def count_handovers_once(self) -> None:
        """One block's output is the next one's input, and the last one's is the repeat's."""
        twice = []
        for body in self.flow.links.bodies.values():
            for position, result in body.outputs.items():
                handed = body.inputs.get(position)
                if handed is None or not body.region.counter or body.region.times == 0:
                    continue
                if self.flow.base(result) in self.kept:
                    twice += [handed, *body.leaving(position)]
                    if handed in self.kept:
                        self.keep(body.control, *body.entering(position))
                elif handed in self.kept:
                    twice += map(self.flow.base, body.entering(position))
        for value in twice:
            self.kept.pop(value, None)

    def keep(self, step: Step, *values: Value) -> None:
        for value in map(self.flow.base, self.flow.data(list(values))):
            # An encoder's output is kept once, however many blocks read it.
            owner = step if value.region is step.region else value.producer
            if owner is not None or value.region is None:
                size, whole = self.flow.bytes(value), value in self.stream
                self.kept.setdefault(value, Kept(owner or self.flow.steps[0], size, whole))

    def add(self, step: Step, size: Dim, *, whole: bool = False) -> None:
        """A tensor that the graph does not show."""
        self.kept[len(self.kept)] = Kept(step, size, whole)

    def _keep_in_float32(self, step: Step, value: Value) -> None:
        base, size = self.flow.base(value), byte_size(tensor_of(value).size, "float32")
        self.kept[base] = Kept(step, size, base in self.stream)

    def _visit(self, work: Work) -> None:
        step, op, result = work.step, work.step.node.op, work.outputs[0]
        if self._is_unfused_gelu(step):
            self.add(step, 3 * self.flow.bytes(result))  # x/2, the tanh, and 1 plus that
        if work.attention:
            self._attention(work.attention)
        elif op in _KEEP_NOTHING:
            if op == "Add" and self.flow.setup.dropout and self._joins_a_branch(work):
                self.add(step, tensor_of(result).size, whole=True)
        elif step.rule and step.rule.kind == "view":
            if op.startswith("Gather") and not is_view(step):
                self.keep(step, work.inputs[1])
        elif result in self.chains:
            self._link_of_a_chain(work)
        elif op in _RECURRENT_STATES:
            self.keep(step, *work.inputs)
            self.add(step, _RECURRENT_STATES[op] * self.flow.bytes(result))
        elif op in ("Mul", "MatMul", "Gemm", "Einsum") and len(work.inputs) > 1:
            self._product(step, *work.inputs[:2])
        elif _is_rms_norm(step):  # as transformers computes it: in float32, then scaled
            self._keep_in_float32(step, work.inputs[0])
            if any(v in self.needing and not self.flow.is_data(v) for v in work.inputs):
                self.add(step, self.flow.bytes(result), whole=result in self.stream)
        elif op in _KEEP_OUTPUT:
            self.keep(step, result)
        else:
            self.keep(step, *work.inputs[: 1 if op == "Where" else None])
            if op == "MaxPool":
                self.add(step, byte_size(tensor_of(result).size, "int64"))

    def _is_unfused_gelu(self, step: Step) -> bool:
        """The "gelu_new" of transformers, which is written in Python one operation at a time."""
        is_spelled = step.node.op == "Tanh" and "Pow" in self.chains.of(step.outputs[0]).ops
        is_unfused = is_spelled or "_unfused" in step.node.attrs
        return is_unfused and self.flow.setup.convention != "megatron"

    def _joins_a_branch(self, work: Work) -> bool:
        """Whether this adds a learned branch, or positions, to a transformer's residual stream."""
        has_two_streams = len(self.flow.data(work.inputs)) == 2
        producers = [value.producer for value in work.inputs if value.producer]
        return has_two_streams and any(map(product_before, (work.step, *producers)))

    def _product(self, step: Step, left: Value, right: Value) -> None:
        """Each factor is needed for the gradient of the other."""
        for factor, other in ((left, right), (right, left)):
            chain = self.chains.of(factor)
            is_layer_norm = chain.is_norm and "Sub" in chain.ops and step.node.op == "Mul"
            if other in self.needing and not is_layer_norm:
                self.keep(step, factor)

    def _link_of_a_chain(self, work: Work) -> None:
        step, result = work.step, work.outputs[0]
        chain = self.chains.of(result)
        if step.node.op in ("Mul", "Div") and len(self.flow.data(work.inputs)) == 1:
            return
        consumers = filter(reads_elements, result.consumers)
        goes_on = any(
            consumer.outputs[0] in self.chains and len(self.flow.data(given(consumer.inputs))) > 1
            for consumer in consumers
        )
        if chain.is_norm and "Sub" not in chain.ops:
            self._keep_in_float32(step, chain.source)
        elif step.node.op in _KEEP_OUTPUT and len(chain.ops) == 1 and not goes_on:
            self.keep(step, result)
        else:
            self.keep(step, chain.source)

    def _attention(self, attention: Attention) -> None:
        setup, step, output = self.flow.setup, attention.last, tensor_of(attention.output)
        if not self.flow.is_eager(attention) or setup.recompute == "selective":
            self.keep(step, *attention.operands, attention.output)
            if len(attention.operands) == 1 and not _only_attends(attention):
                self.add(step, 3 * setup.bytes(output))
            return
        # The products copy queries, keys and values, with a key and a value for every head.
        rows = ratio(attention.scores, attention.keys)
        copies = rows * attention.head_sizes - output.size
        copies += ratio(attention.macs, attention.queries)
        self.add(step, setup.bytes(output, copies))
        probabilities = setup.bytes(output, attention.scores)
        in_float32 = byte_size(attention.scores, "float32")
        softmax = probabilities if setup.convention == "megatron" else in_float32
        self.add(step, softmax)
        if setup.dropout:
            self.add(step, attention.scores + probabilities)
        elif softmax != probabilities:
            self.add(step, probabilities)


def kept_tensors(flow: Flow) -> tuple[list[Kept], list[Kept]]:
    """What is kept until the backward pass, and what is made again for one block at a time."""
    require_blocks(flow)
    autograd = _Autograd(flow)
    if flow.setup.recompute != "full":
        autograd.count_handovers_once()
        return list(autograd.kept.values()), []
    kept = list(autograd.kept.values())
    lasting = [each for each in kept if not block_around(each.step.region)]
    remade = [each for each in kept if block_around(each.step.region)]
    steps = {id(each.step.region): each.step for each in remade}
    for key, body in flow.links.bodies.items():
        if key in steps and block_around(body.region) is body.region:
            lasting.append(Kept(steps[key], total(map(flow.bytes, body.inputs.values())), True))
    return lasting, remade


def saved_activations(flow: Flow) -> Iterator[Share]:
    return (flow.share(each.step, each.size) for each in kept_tensors(flow)[0])
