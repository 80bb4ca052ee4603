"""Scan and SequenceMap: loops over the slices of tensors, or the items of sequences."""

from collections.abc import Sequence
from functools import reduce

from symcount.dims import Dim, data_size, require_equal
from symcount.graph import Tensor
from symcount.infer.loop_body import Iteration, stacked
from symcount.infer.state import Scope, State
from symcount.infer.trace import Region, Step, Value
from symcount.ops import Outcome
from symcount.ops.common.shapes import axis_in
from symcount.ops.sequences import any_item, listed, uniform


def _sliced(tensor: Tensor | None, axis: int) -> Tensor | None:
    if tensor is None:
        return None
    axis = axis_in(tensor.rank, axis)
    return Tensor((*tensor.shape[:axis], *tensor.shape[axis + 1 :]), tensor.dtype)


def _length(sizes: Sequence[Dim], step: Step) -> Dim:
    if not sizes:
        return data_size("trips", f"runs of {step.node.name}")
    return reduce(lambda a, b: require_equal(a, b, "the lengths of what is scanned"), sizes)


def _scan(state: State, step: Step, scope: Scope, given: list[Value]) -> list[Value]:
    attrs = step.node.attrs
    states = len(given) - attrs["num_scan_inputs"]
    axes = attrs.get("scan_input_axes") or [0] * len(given[states:])
    scanned = list(zip(given[states:], axes, strict=True))
    length = _length([v.tensor.shape[axis] for v, axis in scanned if v.tensor], step)

    def arguments(run: Dim, region: Region, carried: list[Value]) -> list[Value]:
        slices = (
            Value(v.name, _sliced(v.tensor, n), region, step, sources=[v]) for v, n in scanned
        )
        return [*carried, *slices]

    iteration = Iteration(state, step, scope, given[:states], arguments)
    return iteration.outputs(length, lambda results: length, attrs.get("scan_output_axes", ()))


def scan(state: State, step: Step, scope: Scope) -> list[Value]:
    given = [value for value in step.inputs[step.node.opset < 9 :] if value]
    if step.node.opset >= 9:
        return _scan(state, step, scope, given)
    batch = _length([value.tensor.shape[0] for value in given if value.tensor], step)
    each = scope.within(Region(scope.region, step.node, batch))  # opset 8 scans a batch
    examples = [Value(v.name, _sliced(v.tensor, 0), each.region, step, sources=[v]) for v in given]
    outputs = _scan(state, step, each, examples)
    return [Value(v.name, stacked(v.tensor, batch), scope.region, step) for v in outputs]


def sequence_map(state: State, step: Step, scope: Scope) -> list[Value]:
    given = [value for value in step.inputs if value]
    sequences = [v.tensor for v in given if v.tensor and v.tensor.items is not None]
    length = _length([sequence.shape[0] for sequence in sequences], step)
    body = step.node.attrs["body"]

    def results(position: int | None) -> list[Value]:
        region = Region(scope.region, step.node, length if position is None else 1)
        items = [Value(v.name, _item(v.tensor, position), region, step, sources=[v]) for v in given]
        return state.interpret_nested(body, items, scope, region)

    is_ragged = any(len({item.shape for item in s.items or ()}) > 1 for s in sequences)
    made: list[Tensor | None]
    if is_ragged and isinstance(length, int):
        columns = zip(*map(results, range(length)), strict=True)
        known = [[value.tensor for value in column if value.tensor] for column in columns]
        made = [listed(items, items[0].dtype) if len(items) == length else None for items in known]
    else:
        made = [value.tensor and uniform(length, value.tensor) for value in results(None)]
    step.outcome = Outcome(())
    named = zip(step.node.outputs, made, strict=True)
    return [Value(name, tensor, scope.region, step) for name, tensor in named]


def _item(tensor: Tensor | None, position: int | None) -> Tensor | None:
    if tensor is None or tensor.items is None:
        return tensor
    return tensor.items[position] if tensor.items and position is not None else any_item(tensor)
