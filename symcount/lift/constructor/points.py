"""Values of the symbols at several points, at which a size is evaluated all at once."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from symcount.dims import Condition, Dim
from symcount.dims.expr import Number
from symcount.dims.fold import Fold, Terms

Vector: TypeAlias = NDArray[np.float64]
_SLACK = 1e-9  # so that 3 · (1/3) is not rounded down


def rounded_down(x: Vector) -> Vector:
    return np.floor(x + _SLACK)


def rounded_up(x: Vector) -> Vector:
    return np.ceil(x - _SLACK)


def agree(x: Vector, y: Vector) -> NDArray[np.bool_]:
    return np.abs(x - y) <= 1e-7 + 1e-13 * np.abs(y)


class Points(Fold[Vector]):
    def __init__(self, rows: Sequence[Mapping[str, Number]]) -> None:
        super().__init__()
        self.rows = rows
        self.names = frozenset(rows[0])
        self._values: dict[Dim, Vector] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, chosen: Iterable[object]) -> "Points":
        return Points([row for row, is_kept in zip(self.rows, chosen, strict=True) if is_kept])

    def of(self, size: Dim) -> Vector:
        if size not in self._values:
            with np.errstate(all="ignore"):
                self._values[size] = self.fold(size)
        return self._values[size]

    def gives(self, size: Dim, values: Sequence[Dim | float] | Vector) -> bool:
        if isinstance(size, int) and isinstance(values, list | tuple):
            return values.count(size) == len(values)
        return bool(agree(self.of(size), np.asarray(values, dtype=float)).all())

    def meet(self, condition: Condition) -> bool:
        left, right = self.of(condition.left), self.of(condition.right)
        if condition.relation == "divides":
            return bool(left.all() and agree(right / left, np.round(right / left)).all())
        sign = {"=": 0, "≥": 1, "≤": -1}[condition.relation]
        return bool((agree(left, right) | (sign * (left - right) > 0)).all())

    def symbol(self, name: str) -> Vector:
        return np.array([float(row[name]) for row in self.rows])

    def call(self, function: str, args: list[Vector]) -> Vector:
        match function:
            case "floor":
                return rounded_down(args[0])
            case "ceiling":
                return rounded_up(args[0])
            case "power":
                return args[0] ** args[1]
            case "inverse":
                return 1 / args[0]
        return reduce(np.maximum if function == "Max" else np.minimum, args)

    def polynomial(self, terms: Terms[Vector]) -> Vector:
        result = np.zeros(len(self.rows))
        for coefficient, factors in terms:
            term = np.full(len(self.rows), float(coefficient.numerator))
            for values, exponent in sorted(factors, key=lambda factor: -factor[1]):
                term = term * values**exponent if exponent > 0 else term / values**-exponent
            result += term / coefficient.denominator
        return result
