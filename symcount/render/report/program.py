"""Sizes as data for the page's evaluator, evaluate.js. Each size and each atom is listed once."""

from symcount.dims import Dim
from symcount.dims.expr import Atom, Call, Symbol, terms_of


class Program:
    """A size is a list of terms: [coefficient, atom, exponent, atom, exponent, …].

    An atom is ["symbol", name] or [function, size, size, …]. Both are referred to by position.
    Coefficients are strings, such as "3/4", since JSON's numbers lose digits in a browser.
    """

    def __init__(self) -> None:
        self.sizes: list[list[list[str | int]]] = []
        self.atoms: list[list[str | int]] = []
        self._places: dict[Dim | Atom, int] = {}

    def add(self, size: Dim) -> int:
        if size not in self._places:
            terms: list[list[str | int]] = [
                [str(factor), *(n for atom, power in monomial for n in (self._atom(atom), power))]
                for monomial, factor in terms_of(size).items()
            ]
            self._places[size] = len(self.sizes)
            self.sizes.append(terms)
        return self._places[size]

    def _atom(self, atom: Atom) -> int:
        if atom not in self._places:
            if isinstance(atom, Symbol):
                entry: list[str | int] = ["symbol", atom.name]
            else:
                assert isinstance(atom, Call)
                entry = [atom.function, *map(self.add, atom.args)]
            self._places[atom] = len(self.atoms)
            self.atoms.append(entry)
        return self._places[atom]
