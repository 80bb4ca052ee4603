"""A model's formulas around one point: what sliders move through, and what curves are drawn of."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from symcount.dims import (
    Dim,
    as_number,
    symbols_of,
)
from symcount.dims.asymptotics import smooth
from symcount.dims.evaluator import Evaluator
from symcount.dims.expr import Number
from symcount.errors import SymcountError
from symcount.graph.binding import symbol_named
from symcount.ledger.formulas import Formulas
from symcount.ledger.ledger import Ledger
from symcount.planning.operating_point import TYPICAL

GROWING = ("width", "depth", "resolution", "sequence")
_USUAL_OTHERWISE = 128
_OCTAVES = {"batch": 12, "sequence": 10, "resolution": 4}  # that a slider reaches upwards
_OCTAVES_OTHERWISE = 5


def example_values(ledger: Ledger) -> dict[str, int]:
    """For each symbol without a value, a usual size that the conditions allow."""
    symbols = ledger.symbols
    known = {name: info.value for name, info in symbols.items() if info.value is not None}
    open_ = [name for name in symbols if name not in known]
    usual = {name: TYPICAL.get(symbols[name].role, _USUAL_OTHERWISE) for name in open_}
    return ledger.conditions.nearest(usual, known) or usual


class Direction(NamedTuple):
    """Symbols that grow together, by one factor."""

    role: str
    names: tuple[str, ...]


class ParameterSpace:
    """`values` has a number for every symbol; those in `assumed` are only examples."""

    def __init__(
        self, formulas: Formulas, values: Mapping[str, Dim], assumed: Mapping[str, int]
    ) -> None:
        self.formulas = formulas
        self.assumed = {name: value for name, value in assumed.items() if name in formulas.symbols}
        self.values = {name: as_number(values.get(name, 1)) or 0 for name in formulas.symbols}
        self._sizes = {metric: formula.size for metric, formula in formulas.formulas.items()}

    def directions(self, names: Sequence[str] = ()) -> list[Direction]:
        """One for each symbol or role that is named; by default, for each role that can grow."""
        roles, in_use = self.formulas.roles, symbols_of(*self._sizes.values())
        by_role = {
            role: Direction(role, tuple(n for n in roles if roles[n] == role and n in in_use))
            for role in (*GROWING, "batch")
        }

        def direction(name: str) -> Direction:
            if name in by_role and name not in roles:
                if not by_role[name].names:
                    raise SymcountError(f"no {name} symbol changes the totals; vary another")
                return by_role[name]
            own = symbol_named(name, self.formulas.symbols)
            return Direction(roles[own], (own,))

        return list(map(direction, names)) or [by_role[r] for r in GROWING if by_role[r].names]

    def least_factor(self, direction: Direction) -> float:
        """Below this a stage would have less than one block."""
        values = [self.values[name] for name in direction.names if self.values[name]]
        return float(1 / min(values)) if direction.role == "depth" and values else 0.0

    @cached_property
    def _smooth(self) -> Evaluator:
        return Evaluator(map(smooth, self._sizes.values()), list(self.values))

    def scaled(self, factors: Mapping[Direction, float]) -> dict[str, float]:
        """Each total without its rounding, after growing by these factors."""
        values = dict(self.values)
        for direction, factor in factors.items():
            for name in direction.names:
                values[name] *= Fraction(round(factor * 4096), 4096)
        try:
            return dict(zip(self._sizes, map(float, self._smooth(values)), strict=True))
        except (OverflowError, ZeroDivisionError):
            return dict.fromkeys(self._sizes, math.nan)

    def stops(self, name: str) -> list[Number]:
        """Round values that the conditions allow, from far below the symbol's own to far above."""
        info, own = self.formulas.symbols[name], self.values[name]
        conditions = self.formulas.conditions
        step: Number = conditions.step(name, self.values) if info.whole else Fraction(1, 20)
        octaves = range(-3, _OCTAVES.get(info.role, _OCTAVES_OTHERWISE))
        factors = [Fraction(2) ** n * Fraction(m, 4) for n in octaves for m in range(4, 9)]
        values = {max(round((own or 1) * factor / step), 1) * step for factor in factors}
        if info.role == "depth":
            values = {n for n in values if n <= max(8 * own, 48)} | set(range(1, 49))
        allowed = (n for n in values if not conditions.broken({**self.values, name: n}))
        return sorted({own, *allowed})
