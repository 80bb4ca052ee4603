"""A table that is read at counted positions limits the length of the sequence."""

from symcount.dims import Dim, require_at_least
from symcount.infer.predicates import scalar
from symcount.infer.queries import tensor_of
from symcount.infer.trace import Step, Value
from symcount.ops.common.scalars import from_data

_KEEP_ELEMENTS = ("Cast", "Expand", "Identity", "Reshape", "Squeeze", "Tile", "Unsqueeze")
_LOOKBACK = 8  # nodes between a Range and its Gather


def _last_position(indices: Value | None, depth: int = _LOOKBACK) -> Dim | None:
    """The largest element, if they are a Range by ones, however shifted or laid out."""
    producer = indices.producer if indices and depth else None
    if producer is None or producer.outcome is None:
        return None
    if producer.node.op in _KEEP_ELEMENTS:
        return _last_position(producer.inputs[0], depth - 1)
    known = [scalar(value) for value in producer.inputs]
    if producer.node.op == "Range" and known[1] is not None and known[2:] == [1]:
        return known[1] - 1
    if producer.node.op == "Add":
        for offset, counted in zip(known, producer.inputs[::-1], strict=True):
            if offset is not None and (last := _last_position(counted, depth - 1)) is not None:
                return last + offset
    return None


def require_rows(gather: Step) -> None:
    table, indices = gather.inputs
    rows = tensor_of(table).shape[gather.node.attrs.get("axis", 0)]
    last = _last_position(indices) if isinstance(rows, int) else None
    if last is not None and not from_data(last) and tensor_of(indices).size != 0:
        needed = last + 1
        require_at_least(rows, needed, lambda: f"the table has {rows} positions, not {needed}")
