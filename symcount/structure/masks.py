"""What an attention mask hides, read from the way that it is built or from its elements."""

from collections.abc import Sequence

from symcount.dims import Dim, prod
from symcount.graph import Scalar, Tensor
from symcount.graph.tensor import Mask
from symcount.infer.queries import first_of, is_product, tensor_of
from symcount.infer.trace import Step, Value
from symcount.ledger.ledger import Ledger
from symcount.structure.dataflow import upstream

_ORDERINGS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual")


def _compares_positions(step: Step) -> bool:
    """Whether each query's position is set against each key's."""
    if step.node.op not in _ORDERINGS:
        return False
    left, right = (tensor_of(value) for value in step.inputs)
    return left.rank > 0 and right.rank > 0 and max(left.rank, right.rank) > 1


def _compared_window(comparison: Step) -> Dim | None:
    """The w of key > query − w."""
    is_strict = not comparison.node.op.endswith("OrEqual")
    smaller = comparison.inputs[comparison.node.op.startswith("Greater")]
    shift = smaller.producer if smaller else None
    if shift is None or shift.node.op != "Sub":
        return None
    match tensor_of(shift.inputs[1]).value:
        case (int(width),) if width > 0:
            return width if is_strict else width + 1
    return None


def _is_square(tensor: Tensor) -> bool:
    return tensor.rank >= 2 and tensor.shape[-2] == tensor.shape[-1] != 1


def _from_elements(elements: Sequence[Scalar], side: Dim) -> Mask:
    """The first query of a causal mask sees one key, and the last one sees the whole window."""
    own, *later = elements[:side] if isinstance(side, int) else elements
    if own in later or len(set(later)) > 1:
        return Mask()
    if not isinstance(side, int) or len(elements) < side * side:
        return Mask(causal=True, stored=True)
    seen = elements[side * (side - 1) : side * side].count(own)
    return Mask(True, seen) if 0 < seen < side else Mask(causal=True, stored=True)


def _stored_mask(value: Value, ledger: Ledger) -> Mask:
    use, tensor = ledger.uses.get(value), tensor_of(value)
    if value.stored is None or use is None or use.role not in ("mask", "constant"):
        return Mask()
    if value.stored.mask is not None:
        return value.stored.mask
    if not _is_square(tensor):
        return Mask()
    if len(elements := tensor.value or value.stored.sample) > 1:
        return _from_elements(elements, tensor.shape[-1])
    # The file lacks its elements. One for each window of an image is not causal; others mostly are.
    is_causal = prod(tensor.shape[:-2]) in (1, *first_of(ledger.trace.inputs).shape[:1])
    return Mask(is_causal, stored=is_causal)


def _own_part(value: Value, ledger: Ledger) -> Mask:
    if value.producer is None:
        return _stored_mask(value, ledger)
    if _compares_positions(value.producer):
        return Mask(True, _compared_window(value.producer))
    return Mask(causal=value.producer.node.op == "Trilu")


def read_mask(mask: Value, ledger: Ledger) -> Mask:
    parts = [_own_part(value, ledger) for value in upstream([mask], lambda s: not is_product(s))]
    return Mask(
        any(part.causal for part in parts),
        next((part.window for part in parts if part.window), None),
        any(part.stored for part in parts),
    )


def as_exported(value: Value, ledger: Ledger) -> Mask | None:
    """What a fixed tensor would hide as a mask, to keep once it is folded or resized."""
    if not _is_square(tensor_of(value)):
        return None
    mask = read_mask(value, ledger)
    return mask._replace(stored=mask.causal and not mask.window)
