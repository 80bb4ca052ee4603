"""Seeded values for a model's inputs, valid for what the graph does with them."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from symcount.dims import Dim, substitute
from symcount.errors import SymcountError
from symcount.graph import Tensor
from symcount.graph.dtypes import BITS, NAMES, is_float
from symcount.infer.trace import Step, Value
from symcount.runtime.build.weights import Array, numpy_type
from symcount.runtime.results import InputShapes

_MASK = re.compile(r"mask", re.IGNORECASE)
_LENGTH = re.compile(r"len", re.IGNORECASE)
_INDEX = re.compile(r"(^|[_.])(id|ids|index|indices|position|positions)\b", re.IGNORECASE)
_MOST_FOLLOWED = 200  # tensors downstream of one input

# For each operator, the input that holds the table for each input of indices.
_TABLES: Mapping[str, Mapping[int, int]] = {
    "Gather": {1: 0},
    "GatherElements": {1: 0},
    "GatherBlockQuantized": {1: 0},
    "EmbedLayerNormalization": {0: 2, 1: 4, 8: 3},
    "QEmbedLayerNormalization": {0: 2, 1: 4},
}
_KEEP_VALUES = ("Cast", "Where", "Loop", "Scan")  # besides views


def _scalar(value: Value | None) -> int | None:
    elements = value.tensor.value if value and value.tensor else None
    return elements[0] if elements and len(elements) == 1 and isinstance(elements[0], int) else None


def _consumers(start: Value) -> Iterator[tuple[Step, int, int]]:
    """Each node that reads these integers, at which input, and what was added to them before."""
    pending, seen = [(start, 0)], {start}
    while pending and len(seen) < _MOST_FOLLOWED:
        value, offset = pending.pop(0)
        for step in value.consumers:
            slot = step.inputs.index(value) if value in step.inputs else -1
            yield step, slot, offset
            op, added = step.node.op, 0
            if op == "Add":
                added = _scalar(step.inputs[1 - slot]) or 0
            elif op not in _KEEP_VALUES and not (step.rule and step.rule.kind == "view"):
                continue
            if slot not in _TABLES.get(op, ()):
                pending += ((made, offset + added) for made in step.outputs if made not in seen)
                seen.update(step.outputs)


def _rows(step: Step, slot: int, sizes: Mapping[str, Dim]) -> int | None:
    """How many values an index may take at this input."""
    op, attrs = step.node.op, step.node.attrs
    if op == "OneHot" and slot == 0:
        return _scalar(step.inputs[1])
    table = step.tensors[_TABLES[op][slot]] if slot in _TABLES.get(op, ()) else None
    axis = attrs.get("axis", attrs.get("gather_axis", 0))
    rows = substitute(table.shape[axis], sizes) if table else None
    return rows if isinstance(rows, int) else None


def _integer_range(value: Value, shapes: InputShapes, sizes: Mapping[str, Dim]) -> tuple[int, int]:
    """The least and the greatest value to feed."""
    assert value.tensor is not None
    consumers = list(_consumers(value))
    limits = [rows - added for step, slot, added in consumers if (rows := _rows(step, slot, sizes))]
    own = np.iinfo(numpy_type(value.tensor.dtype))
    if limits:
        return 0, min(max(min(limits) - 1, 0), own.max)
    if _MASK.search(value.name):
        return 1, 1
    if _LENGTH.search(value.name):
        shortest = min((shape[1] for shape in shapes.values() if len(shape) > 1), default=1)
        return shortest, shortest
    for step, slot, _ in consumers if value.tensor.size == 1 else ():
        if step.node.op == "Equal" and (switch := _scalar(step.inputs[1 - slot])):
            return switch, switch
    if BITS[value.tensor.dtype] <= 16:  # pixels or sound
        return own.min, own.max
    return (0, 0) if _INDEX.search(value.name) else (1, 1)


def shapes_at(inputs: Mapping[str, Value], sizes: Mapping[str, Dim]) -> InputShapes:
    shapes = {}
    for name, value in inputs.items():
        tensor = value.tensor
        if tensor is None or tensor.dtype not in NAMES[1:] or tensor.items is not None:
            raise SymcountError(f"input {name} is not a tensor, so no values can be made for it")
        shape = [substitute(size, sizes) for size in tensor.shape]
        if open_ := [size for size in shape if not isinstance(size, int)]:
            raise SymcountError(
                f"input {name} has the open size {open_[0]}; give its shape with --input {name}=…"
            )
        shapes[name] = tuple(size for size in shape if isinstance(size, int))
    return shapes


def feeds(inputs: Mapping[str, Value], sizes: Mapping[str, Dim], seed: int = 0) -> dict[str, Array]:
    """Floats are positive, since a model may take their logarithm."""
    random, shapes = np.random.default_rng(seed), shapes_at(inputs, sizes)

    def array(value: Value, tensor: Tensor, shape: tuple[int, ...]) -> Array:
        if tensor.dtype in ("bool", "string"):
            return np.full(shape, True if tensor.dtype == "bool" else "a")
        if is_float(tensor.dtype):
            if _MASK.search(value.name):
                return np.ones(shape)
            return np.asarray(1 - 0.9 * random.random(shape, np.float32))
        low, high = _integer_range(value, shapes, sizes)
        drawn = np.array(random.integers(low, high, shape, endpoint=True))
        drawn.flat[:1], drawn.flat[1:2] = high, low
        return drawn

    return {
        name: array(value, value.tensor, shapes[name]).astype(numpy_type(value.tensor.dtype))
        for name, value in inputs.items()
        if value.tensor
    }
