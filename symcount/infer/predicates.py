"""What decides a condition that has no known value: a comparison of sizes, or the data."""

from typing import Literal, NamedTuple

from symcount.dims import Dim, is_whole
from symcount.infer.queries import function_of
from symcount.infer.trace import Step, Value
from symcount.ops.common.scalars import as_dim
from symcount.ops.traits import Convert, View


class Predicate(NamedTuple):
    """True where `margin` is positive, is zero, or is not zero."""

    margin: Dim
    holds: Literal["positive", "zero", "nonzero"] = "positive"

    def negated(self) -> "Predicate":
        if self.holds == "positive":
            return Predicate(1 - self.margin)
        return Predicate(self.margin, "nonzero" if self.holds == "zero" else "zero")


def scalar(value: Value | None) -> Dim | None:
    """The one element of a tensor, if it is known as a number or a size."""
    elements = value.tensor.value if value and value.tensor else None
    if not elements or len(elements) != 1 or elements[0] in (float("inf"), float("-inf")):
        return None
    return as_dim(elements[0]) if elements[0] == elements[0] else None


def predicates_of(condition: Value | None, depth: int = 16) -> list[Predicate] | None:
    """Predicates that all hold exactly when the condition does; `None` if there are no such."""
    known, producer = scalar(condition), condition.producer if condition else None
    is_open = depth > 0 and not isinstance(known, int)
    if is_open and producer and producer.rule and (tests := _predicates_at(producer, depth)):
        return tests
    return None if known is None else [Predicate(known)]


def _predicates_at(producer: Step, depth: int) -> list[Predicate] | None:
    function, first = function_of(producer), producer.inputs[0] if producer.inputs else None
    match producer.trait:
        case View("identity" | "reshape") | Convert("cast"):
            return predicates_of(first, depth - 1)
    if function == "not":
        inner = predicates_of(first, depth - 1)
        return [inner[0].negated()] if inner and len(inner) == 1 else None
    if function == "and":
        left, right = (predicates_of(value, depth // 2) for value in producer.inputs)
        return left + right if left and right else None
    sides = [side for side in map(scalar, producer.inputs) if side is not None]
    if len(sides) != 2 or not is_whole(lead := sides[0] - sides[1]):
        return None
    comparisons = {
        "greater": Predicate(lead),
        "greaterorequal": Predicate(lead + 1),
        "less": Predicate(-lead),
        "lessorequal": Predicate(1 - lead),
        "equal": Predicate(lead, "zero"),
    }
    return [comparisons[function]] if function in comparisons else None
