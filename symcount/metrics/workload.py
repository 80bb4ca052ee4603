"""A ledger seen as work on data: what each piece reads and writes, and what shares memory."""

from functools import cached_property
from typing import NamedTuple

from symcount.dims import Dim
from symcount.infer.queries import given, reads_elements, tensor_of
from symcount.infer.trace import Step, Value, over_runs
from symcount.ledger.ledger import Layer, Ledger
from symcount.metrics.options import Setup
from symcount.structure.attention import Attention, find_attention
from symcount.structure.dataflow import Links
from symcount.structure.parameters import PARAMETER_ROLES, Origin

# Operators whose result is another way to index their input, as in PyTorch.
_VIEWS = frozenset(
    {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Identity", "Dropout"}
    | {"Slice", "Split", "Expand"}
)


class Share(NamedTuple):
    """One layer's part of a metric, over all its runs. Without a layer, it is the whole."""

    layer: Layer | None
    size: Dim


class Work(NamedTuple):
    """One node on data, or all the nodes of one attention."""

    step: Step
    inputs: list[Value]
    outputs: list[Value]
    attention: Attention | None = None


def all_experts(value: Value) -> Value | None:
    """The stored weights of a mixture, if this is each token's pick of them."""
    producer = value.producer
    return producer.inputs[0] if producer and "_experts" in producer.node.attrs else None


def is_view(step: Step) -> bool:
    if step.node.op in ("Cast", "CastLike"):
        return tensor_of(step.inputs[0]).dtype == tensor_of(step.outputs[0]).dtype
    if step.node.op == "Gather":
        return tensor_of(step.inputs[1]).rank == 0
    return step.node.op in _VIEWS


def _copies(view: Step, source: Value) -> bool:
    """An expanded tensor cannot be reshaped in place."""
    return view.node.op == "Reshape" and bool(
        source.producer and source.producer.node.op == "Expand"
    )


class Flow:
    def __init__(self, ledger: Ledger, setup: Setup | None = None) -> None:
        self.ledger = ledger
        self.setup = (setup or Setup()).checked()

    def is_data(self, value: Value) -> bool:
        """Whether it is an activation: neither stored nor computed from stored tensors alone."""
        return self.ledger.roles.origin(value) != Origin.FIXED and not all_experts(value)

    def data(self, values: list[Value]) -> list[Value]:
        return [value for value in values if self.is_data(value)]

    def bytes(self, value: Value) -> Dim:
        return self.setup.bytes(tensor_of(value))

    def share(self, step: Step, size: Dim) -> Share:
        """A layer's share, from what one run of it costs."""
        return Share(self.layers[step], over_runs(size, step.region))

    def is_eager(self, attention: Attention) -> bool:
        chosen = self.setup.attention
        return len(attention.steps) > 1 if chosen is None else chosen == "eager"

    @cached_property
    def layers(self) -> dict[Step, Layer]:
        return {layer.step: layer for layer in self.ledger.layers}

    @cached_property
    def links(self) -> Links:
        return Links(self.ledger.trace)

    @cached_property
    def attention(self) -> list[Attention]:
        return list(find_attention(self.ledger))

    @property
    def first_causal(self) -> Attention | None:
        return next((attention for attention in self.attention if attention.causal), None)

    @cached_property
    def attending(self) -> dict[Step, Attention]:
        """For each step that is part of an attention, which one."""
        return {step: attention for attention in self.attention for step in attention.steps}

    @cached_property
    def parameters(self) -> list[Value]:
        return [value for value, use in self.ledger.uses.items() if use.role in PARAMETER_ROLES]

    @cached_property
    def steps(self) -> list[Step]:
        """Those that were counted and make data."""
        return [
            step
            for step in self.ledger.trace.steps
            if step.outcome and reads_elements(step) and self.data(step.outputs)
        ]

    @cached_property
    def work(self) -> list[Work]:
        pieces = []
        for step in self.steps:
            attention = self.attending.get(step)
            if attention is None:
                pieces.append(Work(step, given(step.inputs), step.outputs))
            elif step is attention.last:
                is_fused = len(attention.steps) == 1
                inputs = given(step.inputs) if is_fused else list(attention.operands)
                pieces.append(Work(step, inputs, step.outputs[:1], attention))
        return pieces

    @cached_property
    def _bases(self) -> dict[Value, Value]:
        bases: dict[Value, Value] = {}
        for step in self.steps:
            source = step.inputs[0] if step.inputs else None
            if source and is_view(step) and self.is_data(source) and not _copies(step, source):
                bases |= dict.fromkeys(step.outputs, bases.get(source, source))
        return bases

    def base(self, value: Value) -> Value:
        """The tensor that owns this one's memory."""
        return self._bases.get(value, value)
