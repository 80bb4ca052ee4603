"""The one traversal of a size. Each way to evaluate sizes is a subclass of `Fold`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, TypeAlias, TypeVar

from symcount.dims.expr import Atom, Call, Dim, Number, Symbol, terms_of

T = TypeVar("T")
# Each term's coefficient, and its factors with their exponents.
Terms: TypeAlias = list[tuple[Number, list[tuple[T, int]]]]


def terms_with(size: Dim, value_of: Callable[[Atom], T]) -> Terms[T]:
    return [
        (coefficient, [(value_of(atom), exponent) for atom, exponent in monomial])
        for monomial, coefficient in terms_of(size).items()
    ]


class Fold(ABC, Generic[T]):
    """Builds a value from the symbols outwards, and visits each distinct atom once."""

    def __init__(self) -> None:
        self._folded: dict[Atom, T] = {}

    @abstractmethod
    def symbol(self, name: str) -> T: ...

    @abstractmethod
    def call(self, function: str, args: list[T]) -> T: ...

    @abstractmethod
    def polynomial(self, terms: Terms[T]) -> T: ...

    def fold(self, size: Dim) -> T:
        return self.polynomial(terms_with(size, self.atom))

    def atom(self, atom: Atom) -> T:
        if atom not in self._folded:
            if isinstance(atom, Symbol):
                self._folded[atom] = self.symbol(atom.name)
            else:
                assert isinstance(atom, Call)
                self._folded[atom] = self.call(atom.function, list(map(self.fold, atom.args)))
        return self._folded[atom]
