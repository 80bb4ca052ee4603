"""Sizes prepared for evaluation at many points, in integer arithmetic wherever possible."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction

from symcount.dims.expr import Atom, Call, Dim, Number, Symbol, content, terms_of

_Reader = Callable[[list[Number]], Number]
_FUNCTIONS: Mapping[str, Callable[..., Number]] = {
    "ceiling": math.ceil,
    "Max": max,
    "Min": min,
    "power": lambda base, exponent: Fraction(base) ** exponent,
    "inverse": lambda size: Fraction(1) / size,
}


class Evaluator:
    """Call it with a value for each of `names` to get the value of each size."""

    def __init__(self, sizes: Iterable[Dim], names: Sequence[str]) -> None:
        self._names = list(names)
        self._slots: dict[tuple[Atom, bool], int] = {}
        self._steps: list[_Reader] = []
        self._results = [self._exact(size) for size in sizes]

    def __call__(self, values: Mapping[str, Number]) -> list[Number]:
        slots = [values[name] for name in self._names]
        for step in self._steps:
            slots.append(step(slots))
        return [result(slots) for result in self._results]

    def _slot(self, atom: Atom, inverted: bool = False) -> int:
        if isinstance(atom, Symbol) and not inverted:
            return self._names.index(atom.name)
        if (atom, inverted) not in self._slots:
            step = self._inverse(self._slot(atom)) if inverted else self._call(atom)
            self._slots[atom, inverted] = len(self._names) + len(self._steps)
            self._steps.append(step)
        return self._slots[atom, inverted]

    @staticmethod
    def _inverse(slot: int) -> _Reader:
        return lambda slots: Fraction(1) / slots[slot]

    def _call(self, atom: Atom) -> _Reader:
        assert isinstance(atom, Call)
        if atom.function == "floor":
            numerator, denominator = self._over_one_denominator(atom.args[0])
            return lambda slots: numerator(slots) // denominator
        function, args = _FUNCTIONS[atom.function], [self._exact(arg) for arg in atom.args]
        return lambda slots: function(*[arg(slots) for arg in args])

    def _over_one_denominator(self, size: Dim) -> tuple[_Reader, int]:
        denominator = content(size).denominator
        terms = [
            (
                int(factor * denominator),
                [slot for atom, n in monomial for slot in [self._slot(atom, n < 0)] * abs(n)],
            )
            for monomial, factor in terms_of(size).items()
        ]

        def numerator(slots: list[Number]) -> Number:
            result: Number = 0
            product: Number
            for product, factors in terms:
                for slot in factors:
                    product *= slots[slot]
                result += product
            return result

        return numerator, denominator

    def _exact(self, size: Dim) -> _Reader:
        numerator, denominator = self._over_one_denominator(size)

        def read(slots: list[Number]) -> Number:
            above = numerator(slots)
            whole, rest = divmod(above, denominator)
            return Fraction(above, denominator) if rest else whole

        return read
