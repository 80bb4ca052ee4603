"""Simpler views of an exact size: without rounding, and to leading order."""

from collections.abc import Collection, Iterable

from symcount.dims.expr import (
    Atom,
    Call,
    Dim,
    Monomial,
    Symbol,
    from_atom,
    from_terms,
    symbols_of,
    terms_of,
    total,
)
from symcount.dims.substitution import FUNCTIONS, map_atoms


def smooth(size: Dim) -> Dim:
    """Drop every rounding, and every constant lower limit: ⌈H/32⌉ and max(H/32, 1) are H/32."""

    def replace(atom: Atom) -> Dim:
        if not isinstance(atom, Call):
            return from_atom(atom)
        if atom.function in ("floor", "ceiling"):
            # The constant inside a canonical floor is below one: it only says how to round.
            (arg,) = atom.args
            offset = terms_of(arg).get((), 0) if atom.function == "floor" else 0
            return smooth(arg - from_terms({(): offset}))
        args = [smooth(arg) for arg in atom.args]
        if atom.function == "Max":
            args = [arg for arg in args if symbols_of(arg)] or args
        return FUNCTIONS[atom.function](*args)

    return map_atoms(size, replace)


def _degrees(monomial: Monomial, growing: Collection[str]) -> dict[Atom, int]:
    return {
        atom: exponent
        for atom, exponent in monomial
        if any(name in growing for name in atom.symbols)
        and (isinstance(atom, Symbol) or not _is_capped(atom, growing))
    }


def _is_capped(atom: Atom, growing: Collection[str]) -> bool:
    is_minimum = isinstance(atom, Call) and atom.function == "Min"
    args: Iterable[Dim] = atom.args if isinstance(atom, Call) else ()
    return is_minimum and any(symbols_of(arg).isdisjoint(growing) for arg in args)


def leading(size: Dim, growing: Collection[str]) -> Dim:
    """The terms of the smooth size that no other outgrows as the `growing` symbols grow."""

    def leading_maximum(atom: Atom) -> Dim:
        if not isinstance(atom, Call) or atom.function != "Max":
            return from_atom(atom)
        fastest = terms_of(leading(total(atom.args), growing))
        parts = (
            {m: factor for m, factor in terms_of(arg).items() if m in fastest} for arg in atom.args
        )
        return FUNCTIONS["Max"](*map(from_terms, parts))

    terms = terms_of(map_atoms(smooth(size), leading_maximum))
    degrees = {monomial: _degrees(monomial, growing) for monomial in terms}

    having: dict[Atom, list[dict[Atom, int]]] = {}
    for own in degrees.values():
        for atom in own:
            having.setdefault(atom, []).append(own)

    def rivals(own: dict[Atom, int]) -> Collection[dict[Atom, int]]:
        """Only a term that has each of these factors can outgrow them; take the rarest."""
        groups = [having[atom] for atom, exponent in own.items() if exponent > 0]
        return min(groups, key=len) if groups else degrees.values()

    def outgrows(a: dict[Atom, int], b: dict[Atom, int]) -> bool:
        return a != b and all(a.get(atom, 0) >= b.get(atom, 0) for atom in a.keys() | b.keys())

    return from_terms(
        {
            monomial: terms[monomial]
            for monomial, own in degrees.items()
            if not any(outgrows(other, own) for other in rivals(own))
        }
    )
