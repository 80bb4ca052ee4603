"""What an attention mask hides, read from the way that it is built."""

from typing import NamedTuple

from symcount.analysis.ledger import Ledger
from symcount.analysis.steps import tensor_of, upstream
from symcount.analysis.trace import Step, Value
from symcount.dims import Dim, prod

_ORDERINGS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual")


class Mask(NamedTuple):
    causal: bool = False
    window: Dim | None = None  # how many positions back a query sees, its own included
    stored: bool = False  # so that no more of it is known than its first elements


def _compares_positions(step: Step) -> bool:
    """Whether each query's position is set against each key's."""
    if step.node.op not in _ORDERINGS:
        return False
    left, right = (tensor_of(value) for value in step.inputs)
    return left.rank > 0 and right.rank > 0 and max(left.rank, right.rank) > 1


def _window(comparison: Step) -> Dim | None:
    """The w of key > query − w."""
    is_strict = not comparison.node.op.endswith("OrEqual")
    smaller = comparison.inputs[comparison.node.op.startswith("Greater")]
    shift = smaller.maker if smaller else None
    if shift is None or shift.node.op != "Sub":
        return None
    match tensor_of(shift.inputs[1]).value:
        case (int(width),) if width > 0:
            return width if is_strict else width + 1
    return None


def _is_stored_triangle(value: Value, ledger: Ledger) -> bool:
    """A fixed square mask whose first row, where the file has it, lets one key through."""
    use, tensor = ledger.uses.get(value), tensor_of(value)
    if use is None or value.stored is None or use.role not in ("mask", "constant"):
        return False
    if tensor.rank < 2 or tensor.shape[-1] == 1 or tensor.shape[-2] != tensor.shape[-1]:
        return False
    first = tensor.value or value.stored.sample
    if len(first) > 1:
        return first[0] != first[1]
    batch = tensor_of(next(iter(ledger.trace.inputs.values()), None)).shape[:1]
    return prod(tensor.shape[:-2]) in (1, *batch)  # not one for each window of an image


def read_mask(mask: Value, ledger: Ledger) -> Mask:
    causal, window, stored = False, None, False
    for value in upstream(mask, through_products=False):
        maker = value.maker
        if maker is None:
            stored |= _is_stored_triangle(value, ledger)
        elif _compares_positions(maker):
            causal, window = True, _window(maker) or window
        elif maker.node.op == "Trilu":
            causal = True
    return Mask(causal or stored, window, stored)
