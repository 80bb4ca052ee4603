"""A model's parameters in a form that no exporter changes: which tensors, and how large."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from symcount.graph.dtypes import is_float
from symcount.infer.queries import reads_elements
from symcount.infer.trace import Step, Value
from symcount.ledger.ledger import Ledger
from symcount.ledger.rows import layer_name
from symcount.structure.parameters import Origin

_BLOCK = re.compile(r"(.*?[._/]\d+)(?=[./]|$)")
_MOST_FOLLOWED = 10_000  # views of one stored tensor


class Entry(NamedTuple):
    """One use of one learned tensor."""

    name: str  # of its layer
    shape: tuple[int, ...]  # without axes of size one
    role: str = "weight"
    op: str = ""
    again: bool = False  # a further use of a tensor that is counted already
    value: Value | None = None
    node: str = ""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_matrix(self) -> bool:
        return len(self.shape) > 1

    @property
    def is_batch_norm(self) -> bool:
        return self.op == "BatchNormalization"

    @property
    def key(self) -> tuple[object, ...]:
        """The same whatever the order of the axes."""
        return self.is_batch_norm, *sorted(self.shape)

    @property
    def block(self) -> str:
        """The name up to its first number: `layers.2` of `layers.2.mlp.up`."""
        found = _BLOCK.match(self.name)
        return found[1] if found else ""


class Inventory(NamedTuple):
    name: str
    entries: Sequence[Entry]
    ledger: Ledger | None = None  # a checkpoint has no graph

    @property
    def params(self) -> int:
        return sum(entry.size for entry in self.entries if not entry.again)


def squeezed(shape: Sequence[object]) -> tuple[int, ...]:
    return tuple(size for size in shape if isinstance(size, int) and size != 1)


def _consumers(ledger: Ledger, stored: Value) -> Iterator[Step]:
    """The nodes at which a stored tensor, or what is computed from it, meets the data."""
    pending = [stored]
    seen: set[Step] = set()
    while pending and len(seen) < _MOST_FOLLOWED:
        for step in pending.pop().consumers:
            if step not in seen and reads_elements(step):
                seen.add(step)
                if any(ledger.roles.origin(made) != Origin.FIXED for made in step.outputs):
                    yield step
                else:
                    pending += step.outputs


def _logical_shape(ledger: Ledger, value: Value, step: Step) -> tuple[int, ...]:
    """A packed matrix has the shape of the product that it takes part in."""
    assert value.tensor is not None
    count, shape = ledger.elements(value), squeezed(value.tensor.shape)
    if not isinstance(count, int) or step.outcome is None or is_float(value.tensor.dtype):
        return shape
    is_packed = count != math.prod(shape) or step.node.op == "MatMulNBits"
    side = step.outcome.summed if step.outcome.macs != 0 else shape[0] if shape else 1
    if is_packed and isinstance(side, int) and count % side == 0:
        return squeezed((side, count // side))
    return (count,) if is_packed else shape


def inventory(ledger: Ledger, name: str) -> Inventory:
    """For an unrolled ledger."""
    layers = {layer.step: layer for layer in ledger.layers}
    position = {step: index for index, step in enumerate(layers)}
    found: list[tuple[int, Entry]] = []
    for owner in ledger.layers:
        for value in owner.parameters:
            shape, role = _logical_shape(ledger, value, owner.step), ledger.uses[value].role
            later = sorted(_consumers(ledger, value), key=position.__getitem__)[1:]
            for count, step in enumerate((owner.step, *later)):
                label, node = layer_name(layers[step]), step.node
                entry = Entry(label, shape, role, node.op, count > 0, value, node.name)
                found.append((position[step], entry))
    return Inventory(name, [entry for _, entry in sorted(found, key=lambda pair: pair[0])], ledger)
