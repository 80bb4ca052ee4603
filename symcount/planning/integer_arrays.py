"""Sizes evaluated exactly over NumPy arrays. What might overflow int64 is done in Python ints."""

import math
from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from symcount.dims import Condition
from symcount.dims.expr import MAX_BITS, Number
from symcount.dims.fold import Fold, Terms
from symcount.errors import SizeError

Integers: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
_LIMIT = 2**63
_ONE: Integers = np.ones(1, np.int64)


def integers(values: Any) -> Integers:
    try:
        return np.array(values, np.int64, ndmin=1)
    except OverflowError:
        return np.array(values, object, ndmin=1)


def _largest(array: Integers) -> int:
    if array.dtype == object:
        return _LIMIT
    return max(int(array.max(initial=0)), -int(array.min(initial=0)))


def times(left: Integers, right: Integers) -> Integers:
    if left is _ONE or right is _ONE:
        return right if left is _ONE else left
    fits = _largest(left) * _largest(right) < _LIMIT
    return (left if fits else left.astype(object)) * right


def plus(left: Integers, right: Integers) -> Integers:
    fits = _largest(left) + _largest(right) < _LIMIT
    return (left if fits else left.astype(object)) + right


class Exact(NamedTuple):
    """Rational numbers, whose denominators are positive."""

    above: Integers
    below: Integers = _ONE

    @classmethod
    def of(cls, above: Integers, below: int) -> "Exact":
        return cls(above) if below == 1 else cls(above, integers(below))

    def inverse(self) -> "Exact":
        if not self.above.all():
            raise SizeError("a size is divided by zero; start its range above zero")
        return Exact(np.where(self.above < 0, -self.below, self.below), abs(self.above))

    def floats(self) -> Floats:
        try:
            return np.asarray(self.above / self.below, np.float64)
        except OverflowError:
            raise SizeError("a size is past 10^308; choose smaller ranges") from None

    def plain(self) -> NDArray[Any]:
        """Integers if all are whole, else floats."""
        if self.below is _ONE:
            return self.above
        return self.floats() if (self.above % self.below).any() else self.above // self.below


def _aligned(left: Exact, right: Exact) -> tuple[Integers, Integers, Integers]:
    """Both numerators, over their least common denominator."""
    if left.below is right.below:
        return left.above, right.above, left.below
    shared = np.gcd(left.below, right.below)
    to_left, to_right = right.below // shared, left.below // shared
    return times(left.above, to_left), times(right.above, to_right), times(left.below, to_left)


def _sum(left: Exact, right: Exact) -> Exact:
    a, b, below = _aligned(left, right)
    return Exact(plus(a, b), below)


def _product(left: Exact, right: Exact) -> Exact:
    return Exact(times(left.above, right.above), times(left.below, right.below))


def _extreme(choose: np.ufunc, left: Exact, right: Exact) -> Exact:
    a, b, below = _aligned(left, right)
    return Exact(choose(a, b), below)


def _power(base: Exact, exponent: Exact) -> Exact:
    whole = exponent.plain()
    if whole.dtype.kind == "f" or abs(whole).max(initial=0) > MAX_BITS:
        raise SizeError(f"an exponent must be a whole number of at most {MAX_BITS}")
    above, below = (part.astype(object) ** abs(whole).astype(object) for part in base)
    return Exact(np.where(whole < 0, below, above), np.where(whole < 0, above, below))


class Arrays(Fold[Exact]):
    """Values for symbols, which broadcast against each other."""

    def __init__(self, values: Mapping[str, Exact]) -> None:
        super().__init__()
        self._values = values

    def holds(self, condition: Condition) -> NDArray[np.bool_]:
        left, right, _ = _aligned(self.fold(condition.left), self.fold(condition.right))
        if condition.relation == "divides":
            return np.asarray((left != 0) & (right % np.where(left == 0, 1, left) == 0), bool)
        compare = {"=": np.equal, "≥": np.greater_equal, "≤": np.less_equal}[condition.relation]
        return np.asarray(compare(left, right), bool)

    def symbol(self, name: str) -> Exact:
        return self._values[name]

    def polynomial(self, terms: Terms[Exact]) -> Exact:
        denominator = math.lcm(*(coefficient.denominator for coefficient, _ in terms))
        result = Exact(integers(0))
        for coefficient, powers in terms:
            factors = [x if n > 0 else x.inverse() for x, n in powers for _ in range(abs(n))]
            factors.sort(key=lambda each: each.above.size)
            first = Exact(integers(int(coefficient * denominator)))
            result = _sum(result, reduce(_product, factors, first))
        return _product(result, Exact.of(_ONE, denominator))

    def call(self, function: str, args: list[Exact]) -> Exact:
        first = args[0]
        match function:
            case "floor":
                return Exact(first.above // first.below)
            case "ceiling":
                return Exact(-(-first.above // first.below))
            case "inverse":
                return first.inverse()
            case "power":
                return _power(*args)
        choose = np.maximum if function == "Max" else np.minimum
        return reduce(lambda left, right: _extreme(choose, left, right), args)


def as_plain(number: Number) -> int | float:
    return int(number) if number.denominator == 1 else float(number)
