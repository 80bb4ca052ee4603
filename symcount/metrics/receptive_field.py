"""Receptive field and stride, in input positions, before any layer that mixes all positions."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from symcount.dims import Dim, ceil_div, ceiling, maximum, ratio, total
from symcount.dims.sums import sum_over
from symcount.infer.queries import given, tensor_of
from symcount.infer.trace import Step, Value
from symcount.metrics.workload import Flow, Share
from symcount.ops.common.window import Window
from symcount.ops.traits import Convolution, Copy, Pool, Resize
from symcount.structure.dataflow import Body, is_handed_in


class ReceptiveField(NamedTuple):
    """Along one axis."""

    size: Dim = 1
    stride: Dim = 1


def _window(flow: Flow, step: Step) -> Window | None:
    match step.trait:
        # An exporter writes global pooling as a window of the size at which it traced.
        case Pool("average", Window(kernel), is_last) if flow.ledger.network.is_export:
            image = tensor_of(step.inputs[0]).shape
            if kernel == (image[1:-1] if is_last else image[2:]):
                return None
    return step.trait.window if isinstance(step.trait, Convolution | Pool) else None


def _through_window(
    window: Window, field: ReceptiveField, axis: int, *, transposed: bool
) -> ReceptiveField:
    ones = (1,) * len(window.kernel)
    stride = (window.strides or ones)[axis]
    reach = (window.dilations or ones)[axis] * (window.kernel[axis] - 1)
    if transposed:
        taps = ceil_div(reach + 1, stride)
        return ReceptiveField(field.size + (taps - 1) * field.stride, ratio(field.stride, stride))
    return ReceptiveField(field.size + reach * field.stride, field.stride * stride)


def _pools_to_a_size(resize: Resize, before: Dim, after: Dim) -> bool:
    """Adaptive pooling, which ONNX can only spell as resizing to a fixed size."""
    if not (resize.to_size and isinstance(after, int)):
        return False
    return resize.antialias or not isinstance(before, int) or before >= after


def _through(flow: Flow, step: Step, field: ReceptiveField, axis: int) -> ReceptiveField:
    """`axis` counts from the last spatial axis, which is −1."""
    trait, window = step.trait, _window(flow, step)
    if window and len(window.kernel) >= -axis:
        transposed = isinstance(trait, Convolution) and trait.transposed
        return _through_window(window, field, axis, transposed=transposed)
    resamples = isinstance(trait, Resize) or (isinstance(trait, Copy) and trait.kind == "blocks")
    if not resamples or tensor_of(step.inputs[0]).rank < 2 - axis:
        return field
    before, after = (tensor_of(value).shape[axis] for value in (step.inputs[0], step.outputs[0]))
    if not isinstance(trait, Resize):  # positions become channels, or channels positions
        taps = ceiling(ratio(before, after))
    elif _pools_to_a_size(trait, before, after):
        return field
    else:
        taps = {"linear": 2, "cubic": 4}.get(trait.mode, 1)
    return ReceptiveField(
        field.size + (taps - 1) * field.stride, ratio(field.stride * before, after)
    )


def _widest(fields: Sequence[ReceptiveField]) -> ReceptiveField:
    size = maximum(*dict.fromkeys(field.size for field in fields))
    return ReceptiveField(size, next((f for f in fields if f.size == size), fields[0]).stride)


class _Fields:
    def __init__(self, flow: Flow, axis: int) -> None:
        self.flow = flow
        self.known: dict[Value, ReceptiveField] = {}
        for step in flow.steps:
            if bodies := flow.links.nested.get(step):
                for position, value in enumerate(step.outputs):
                    self.known[value] = self._after(step, bodies, position)
            else:
                field = _through(flow, step, self.over(given(step.inputs)), axis)
                self.known |= dict.fromkeys(step.outputs, field)

    def of(self, value: Value) -> ReceptiveField:
        if is_handed_in(value) and value.producer:
            return self.over(given(value.producer.inputs))
        return self.known.get(value, ReceptiveField())

    def over(self, values: list[Value]) -> ReceptiveField:
        fields = list(dict.fromkeys(map(self.of, self.flow.data(values)))) or [ReceptiveField()]
        return fields[0] if len(fields) == 1 else _widest(fields)

    def _after(self, step: Step, bodies: list[Body], position: int) -> ReceptiveField:
        """Blocks keep the stride, so each adds to the field what it adds to the first's."""
        start = self.over(given(step.inputs))
        if not bodies[0].region.counter:
            return self.over([value for body in bodies for value in body.outputs.values()])
        gains = []
        for body in bodies:
            region, result = body.region, body.outputs.get(position)
            gain = self.of(result).size - start.size if result else 0
            gains.append(sum_over(gain, region.counter, region.times, region.phase, region.period))
        return ReceptiveField(start.size + total(gains), start.stride)


def _field(flow: Flow) -> ReceptiveField:
    """Of the outputs, along the axis on which it is widest."""
    windows = filter(None, (_window(flow, step) for step in flow.steps))
    axes = max((len(window.kernel) for window in windows), default=1)
    outputs = list(flow.ledger.trace.outputs.values())
    return _widest([_Fields(flow, -axis).over(outputs) for axis in range(1, axes + 1)])


def receptive_field(flow: Flow) -> Iterator[Share]:
    yield Share(None, ceiling(_field(flow).size))


def stride(flow: Flow) -> Iterator[Share]:
    yield Share(None, _field(flow).stride)
