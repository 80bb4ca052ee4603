"""Functions of one tensor that an exporter spells as several nodes, such as GELU or a norm."""

from typing import NamedTuple

from symcount.infer.queries import given, is_product, tensor_of
from symcount.infer.trace import Step, Value
from symcount.metrics.workload import Flow


class Chain(NamedTuple):
    source: Value
    ops: frozenset[str] = frozenset()

    @property
    def is_norm(self) -> bool:
        return "ReduceMean" in self.ops and not self.ops.isdisjoint(("Sqrt", "Reciprocal"))


class Chains:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._chains: dict[Value, Chain] = {}
        self.stream: set[Value] = set()  # what enters and leaves a norm over the whole width
        for work in flow.work:
            data = flow.data(given(work.step.inputs))
            self._note_norm(work.step, data)
            self._extend(work.step, data)

    def __contains__(self, value: Value) -> bool:
        return value in self._chains

    def of(self, value: Value) -> Chain:
        return self._chains.get(value) or Chain(value)

    def _note_norm(self, step: Step, data: list[Value]) -> None:
        chains = list(map(self.of, data))
        is_norm = step.node.op.endswith(("LayerNormalization", "RMSNormalization"))
        if (is_norm or any(chain.is_norm for chain in chains)) and not is_product(step):
            ends = (*(chain.source for chain in chains), step.outputs[0])
            self.stream.update(self._flow.base(end) for end in ends if tensor_of(end).rank <= 3)

    def _extend(self, step: Step, data: list[Value]) -> None:
        op, result, chains = step.node.op, step.outputs[0], list(map(self.of, data))
        joins = op in ("Cast", "ReduceMean") or (step.rule and step.rule.kind == "elementwise")
        constants = (tensor_of(value) for value in given(step.inputs) if value not in data)
        is_unary = len({c.source for c in chains}) == 1 and all(t.size == 1 for t in constants)
        keeps_rank = all(tensor_of(value).rank == tensor_of(result).rank for value in data)
        if joins and is_unary and keeps_rank and op != "Relu":
            ops = frozenset({op}).union(*(chain.ops for chain in chains))
            self._chains[result] = Chain(chains[0].source, ops)
