"""A table that is read at counted positions limits the length of the sequence."""

from symcount.dims import Dim, prod, proves_at_least, require_at_least
from symcount.infer.predicates import scalar
from symcount.infer.queries import input_at, tensor_of
from symcount.infer.trace import Step, Value
from symcount.ops.common.scalars import from_data
from symcount.ops.traits import Convert, Copy, Elementwise, Lookup, Source, View


def _last_position(indices: Value | None) -> Dim | None:
    """The largest element, if they are made of Ranges by ones, however shifted or laid out."""
    factor: Dim = 1
    offset: Dim = 0
    while indices and (step := indices.producer) and step.outcome:
        known = list(map(scalar, step.inputs))
        constant = next((number for number in known if number is not None), None)
        varying = [value for value, n in zip(step.inputs, known, strict=True) if n is None]
        match step.trait, varying:
            case View("identity" | "reshape" | "expand") | Convert("cast") | Copy("tile"), _:
                indices = step.inputs[0]
            case Source("range"), [] if known[1] is not None and known[2] == 1:
                return factor * (known[1] - 1) + offset
            case Elementwise("add"), [other] if constant is not None:
                indices, offset = other, offset + factor * constant
            case Elementwise("mul"), [other] if constant and proves_at_least(constant, 0):
                indices, factor = other, factor * constant
            case Elementwise("add"), [rows, columns] if _is_outer_sum(step):
                left = _last_position(rows)
                right = None if left is None else _last_position(columns)
                return None if left is None or right is None else factor * (left + right) + offset
            case _:
                return None
    return None


def _is_outer_sum(step: Step) -> bool:
    """Whether each element of one input meets each of the other, as in a flat index."""
    sizes = [tensor_of(value).size for value in step.inputs]
    return 1 not in sizes and prod(sizes) == tensor_of(step.outputs[0]).size


def require_rows(step: Step, lookup: Lookup) -> None:
    indices = input_at(step, lookup.indices)
    last = _last_position(indices)
    if last is None or tensor_of(indices).size == 0:
        return
    rows, needed = tensor_of(input_at(step, lookup.table)).shape[lookup.axis], last + 1
    if not from_data(rows, needed):
        require_at_least(rows, needed, lambda: f"the table has {rows} positions, not {needed}")
