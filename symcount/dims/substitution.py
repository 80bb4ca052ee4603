"""Putting values or other sizes in the place of symbols."""

from collections.abc import Callable, Mapping

from symcount.dims.arithmetic import ceiling, floor, power, ratio
from symcount.dims.bounds import maximum, minimum
from symcount.dims.expr import (
    Atom,
    Call,
    Dim,
    Expr,
    Symbol,
    atoms_of,
    from_atom,
    prod,
    scale,
    symbol_name,
    terms_of,
    total,
)

FUNCTIONS: Mapping[str, Callable[..., Dim]] = {
    "floor": floor,
    "ceiling": ceiling,
    "Max": maximum,
    "Min": minimum,
    "power": power,
    "inverse": lambda size: ratio(1, size),
}


def map_atoms(size: Dim, replace: Callable[[Atom], Dim]) -> Dim:
    new = {atom: replace(atom) for atom in atoms_of(size)}
    return total(
        scale(prod(new[atom] if n == 1 else power(new[atom], n) for atom, n in monomial), factor)
        for monomial, factor in terms_of(size).items()
    )


def substitute(size: Dim, values: Mapping[str, Dim]) -> Dim:
    """`size` with the named symbols replaced, all at once, and simplified again."""
    if not isinstance(size, Expr) or not any(name in values for name in size.symbols):
        return size
    if name := symbol_name(size):
        return values[name]
    done: dict[Atom, Dim] = {}

    def replace(atom: Atom) -> Dim:
        if isinstance(atom, Symbol) and atom.name in values:
            return values[atom.name]
        if not isinstance(atom, Call) or not any(name in values for name in atom.symbols):
            return from_atom(atom)
        if atom not in done:
            done[atom] = FUNCTIONS[atom.function](*(map_atoms(a, replace) for a in atom.args))
        return done[atom]

    return map_atoms(size, replace)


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
