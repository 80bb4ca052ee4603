"""A ledger seen as work on data: what each piece reads and writes, and what shares memory."""

from functools import cached_property
from typing import NamedTuple

from symcount.dims import Dim
from symcount.errors import SymcountError
from symcount.graph.dtypes import is_float
from symcount.infer.queries import given, has_kind, is_view, reads_elements, tensor_of
from symcount.infer.trace import Step, Value, over_runs
from symcount.ledger.ledger import Layer, Ledger
from symcount.ledger.matrices import output_head
from symcount.metrics.adapters import find_adapters
from symcount.metrics.options import Setup
from symcount.metrics.weights import WeightBytes
from symcount.ops.traits import View
from symcount.structure.attention import AttentionBlock, find_attention
from symcount.structure.dataflow import Links
from symcount.structure.experts import routed_weights
from symcount.structure.parameters import Origin


class Share(NamedTuple):
    """One layer's part of a metric, over all its runs. Without a layer, it is the whole."""

    layer: Layer | None
    size: Dim


class Work(NamedTuple):
    """One node on data, or all the nodes of one attention."""

    step: Step
    inputs: list[Value]
    outputs: list[Value]
    attention: AttentionBlock | None = None


class UnknownMetricError(SymcountError):
    """A metric that the model does not determine."""


def unknown_at(step: Step, problem: str) -> UnknownMetricError:
    return UnknownMetricError(f"{step.node.name} ({step.node.op}) {problem}")


def _copies(view: Step, source: Value) -> bool:
    """An expanded tensor cannot be reshaped in place."""
    is_merged = tensor_of(view.outputs[0]).rank < tensor_of(source).rank
    is_expanded = has_kind(source.producer, View, "expand")
    return is_merged and is_expanded and has_kind(view, View, "reshape")


class Flow:
    def __init__(self, ledger: Ledger, setup: Setup | None = None) -> None:
        self.ledger = ledger
        self.setup = (setup or Setup()).checked()
        self.lora = self.setup.adaptation()
        self.adapters = find_adapters(ledger, self.lora) if self.lora else []
        self.peak: Dim | None = None  # of the activations, once it is known
        self._bytes: dict[Value, Dim] = {}

    def require_traits(self) -> None:
        """A metric that asks what each node is, is unknown if no rule says."""
        if step := next((step for step in self.ledger.trace.steps if step.problem), None):
            raise unknown_at(step, f"is not counted ({step.problem})")
        if step := next((step for step in self.steps if step.rule and not step.trait), None):
            raise unknown_at(step, "has a rule that gives no trait")

    def require_known_weights(self) -> None:
        if (scheme := self.setup.quantization) and not scheme.bits:
            raise UnknownMetricError(
                f"the checkpoint's layout ({scheme.title}) is not modelled; give --weight-dtype"
            )

    def is_data(self, value: Value) -> bool:
        """Whether it is an activation: neither stored nor computed from stored tensors alone."""
        return self.ledger.roles.origin(value) != Origin.FIXED and not routed_weights(value)

    def data(self, values: list[Value]) -> list[Value]:
        return [value for value in values if self.is_data(value)]

    def bytes(self, value: Value) -> Dim:
        if value not in self._bytes:
            self._bytes[value] = self.setup.bytes(tensor_of(value))
        return self._bytes[value]

    def share(self, step: Step, size: Dim) -> Share:
        """A layer's share, from what one run of it costs."""
        return Share(self.layers[step], over_runs(size, step.region))

    def is_eager(self, attention: AttentionBlock) -> bool:
        chosen = self.setup.attention
        return not attention.is_fused if chosen is None else chosen == "eager"

    @cached_property
    def layers(self) -> dict[Step, Layer]:
        return {layer.step: layer for layer in self.ledger.layers}

    @cached_property
    def weights(self) -> WeightBytes:
        return WeightBytes(self.ledger, self.setup)

    @cached_property
    def real_type(self) -> str:
        """That of the activations, and so of gradients."""
        types = (tensor_of(step.outputs[0]).dtype for step in reversed(self.steps))
        return self.setup.dtype or next(filter(is_float, types), "float32")

    @cached_property
    def head(self) -> Step | None:
        return output_head(self.ledger)

    @cached_property
    def links(self) -> Links:
        return Links(self.ledger.trace)

    @cached_property
    def attention(self) -> list[AttentionBlock]:
        return list(find_attention(self.ledger.trace, self.ledger.roles))

    @property
    def first_causal(self) -> AttentionBlock | None:
        return next((attention for attention in self.attention if attention.decodes), None)

    @cached_property
    def attending(self) -> dict[Step, AttentionBlock]:
        """For each step that is part of an attention, which one."""
        return {step: attention for attention in self.attention for step in attention.steps}

    @cached_property
    def parameters(self) -> list[Value]:
        return [value for value, use in self.ledger.uses.items() if use.is_parameter]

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
                outputs = [value for value in step.outputs if value.name]
                pieces.append(Work(step, given(step.inputs), outputs or step.outputs))
            elif step is attention.last:
                inputs = given(step.inputs) if attention.is_fused else list(attention.operands)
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
