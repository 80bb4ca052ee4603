"""Receptive field and stride, in input positions, before any layer that mixes all positions."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from symcount.dims import Dim, ceil_div, ceiling, maximum, proves_at_least, ratio, total
from symcount.dims.sums import sum_over
from symcount.infer.queries import given, tensor_of
from symcount.infer.trace import Step, Value
from symcount.metrics.workload import Flow, Share
from symcount.structure.dataflow import Body, is_handed_in

_RESAMPLING = ("Resize", "Upsample", "DepthToSpace", "SpaceToDepth")


class Field(NamedTuple):
    """Along one axis."""

    size: Dim = 1
    stride: Dim = 1


def _kernel(step: Step) -> Sequence[Dim]:
    if "Conv" in step.node.op:
        slot = 3 if step.node.op == "QLinearConv" else 1
        return tensor_of(step.inputs[slot]).shape[2:]
    is_global = all(size == 1 for size in tensor_of(step.outputs[0]).shape[2:])
    return () if is_global else step.node.attrs.get("kernel_shape", ())


def _pools_to_a_size(step: Step, before: Dim, after: Dim) -> bool:
    """Adaptive pooling, which ONNX can only spell as resizing to a fixed size."""
    is_fixed = isinstance(after, int) and len(step.inputs) > 3
    return is_fixed and (not isinstance(before, int) or proves_at_least(before, after))


def _through(step: Step, field: Field, axis: int) -> Field:
    """`axis` counts from the last spatial axis, which is −1."""
    attrs, kernel = step.node.attrs, _kernel(step)
    if len(kernel) >= -axis:
        stride = (attrs.get("strides") or (1,) * len(kernel))[axis]
        reach = (attrs.get("dilations") or (1,) * len(kernel))[axis] * (kernel[axis] - 1)
        if step.node.op == "ConvTranspose":
            taps = ceil_div(reach + 1, stride)
            return Field(field.size + (taps - 1) * field.stride, ratio(field.stride, stride))
        return Field(field.size + reach * field.stride, field.stride * stride)
    if step.node.op in _RESAMPLING and tensor_of(step.inputs[0]).rank >= 2 - axis:
        before, after = (tensor_of(v).shape[axis] for v in (step.inputs[0], step.outputs[0]))
        if _pools_to_a_size(step, before, after):
            return field
        taps = {"linear": 2, "cubic": 4}.get(attrs.get("mode", ""), attrs.get("blocksize", 1))
        taps = 1 if step.node.op == "DepthToSpace" else taps
        return Field(field.size + (taps - 1) * field.stride, ratio(field.stride * before, after))
    return field


def _widest(fields: Sequence[Field]) -> Field:
    size = maximum(*dict.fromkeys(field.size for field in fields))
    return Field(size, next((f for f in fields if f.size == size), fields[0]).stride)


class _Fields:
    def __init__(self, flow: Flow, axis: int) -> None:
        self.flow = flow
        self.known: dict[Value, Field] = {}
        for step in flow.steps:
            if bodies := flow.links.nested.get(step):
                for position, value in enumerate(step.outputs):
                    self.known[value] = self._after(step, bodies, position)
            else:
                field = _through(step, self.over(given(step.inputs)), axis)
                self.known |= dict.fromkeys(step.outputs, field)

    def of(self, value: Value) -> Field:
        if is_handed_in(value) and value.producer:
            return self.over(given(value.producer.inputs))
        return self.known.get(value, Field())

    def over(self, values: list[Value]) -> Field:
        fields = list(dict.fromkeys(map(self.of, self.flow.data(values)))) or [Field()]
        return fields[0] if len(fields) == 1 else _widest(fields)

    def _after(self, step: Step, bodies: list[Body], position: int) -> Field:
        """Blocks keep the stride, so each adds to the field what it adds to the first's."""
        start = self.over(given(step.inputs))
        if not bodies[0].region.counter:
            return self.over([value for body in bodies for value in body.outputs.values()])
        gains = []
        for body in bodies:
            region, result = body.region, body.outputs.get(position)
            gain = self.of(result).size - start.size if result else 0
            gains.append(sum_over(gain, region.counter, region.times, region.phase, region.period))
        return Field(start.size + total(gains), start.stride)


def _field(flow: Flow) -> Field:
    """Of the outputs, along the axis on which it is widest."""
    axes = max((len(_kernel(step)) for step in flow.steps), default=0) or 1
    outputs = list(flow.ledger.trace.outputs.values())
    return _widest([_Fields(flow, -axis).over(outputs) for axis in range(1, axes + 1)])


def receptive_field(flow: Flow) -> Iterator[Share]:
    yield Share(None, ceiling(_field(flow).size))


def stride(flow: Flow) -> Iterator[Share]:
    yield Share(None, _field(flow).stride)
