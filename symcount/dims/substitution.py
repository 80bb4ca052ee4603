"""Putting values or other sizes in the place of symbols."""

from collections.abc import Callable, Mapping

from symcount.dims.bounds import maximum, minimum, power
from symcount.dims.expr import (
    Atom,
    Call,
    Dim,
    Expr,
    atoms_of,
    ceiling,
    floor,
    from_atom,
    prod,
    ratio,
    scale,
    symbol_name,
    terms_of,
    total,
)
from symcount.dims.fold import Fold, Terms, terms_with

FUNCTIONS: Mapping[str, Callable[..., Dim]] = {
    "floor": floor,
    "ceiling": ceiling,
    "Max": maximum,
    "Min": minimum,
    "power": power,
    "inverse": lambda size: ratio(1, size),
}


def _polynomial(terms: Terms[Dim]) -> Dim:
    return total(
        scale(prod(base if n == 1 else power(base, n) for base, n in factors), coefficient)
        for coefficient, factors in terms
    )


def map_atoms(size: Dim, replace: Callable[[Atom], Dim]) -> Dim:
    """`size` with each top-level atom replaced."""
    new = {atom: replace(atom) for atom in atoms_of(size)}
    return _polynomial(terms_with(size, new.__getitem__))


class _Substitution(Fold[Dim]):
    def __init__(self, values: Mapping[str, Dim]) -> None:
        super().__init__()
        self.values = values

    def atom(self, atom: Atom) -> Dim:
        is_changed = any(name in self.values for name in atom.symbols)
        return super().atom(atom) if is_changed else from_atom(atom)

    def symbol(self, name: str) -> Dim:
        return self.values[name]

    def call(self, function: str, args: list[Dim]) -> Dim:
        return FUNCTIONS[function](*args)

    def polynomial(self, terms: Terms[Dim]) -> Dim:
        return _polynomial(terms)


def substitute(size: Dim, values: Mapping[str, Dim]) -> Dim:
    """`size` with the named symbols replaced, all at once, and simplified again."""
    if not isinstance(size, Expr) or not any(name in values for name in size.symbols):
        return size
    name = symbol_name(size)
    return values[name] if name else _Substitution(values).fold(size)


def coefficients(size: Dim, name: str) -> dict[int, Dim] | None:
    """`size` as a polynomial in one symbol, by exponent; `None` if it is inside a call."""
    found: dict[int, list[Dim]] = {}
    for monomial, factor in terms_of(size).items():
        if any(isinstance(atom, Call) and name in atom.symbols for atom, _ in monomial):
            return None
        exponent = sum(n for atom, n in monomial if name in atom.symbols)
        rest = prod(from_atom(atom, n) for atom, n in monomial if name not in atom.symbols)
        found.setdefault(exponent, []).append(scale(rest, factor))
    return {exponent: total(parts) for exponent, parts in found.items()}
