"""Rewrites that leave a size's value alone and let the terms of a long sum cancel or merge."""

from collections.abc import Collection, Iterable
from fractions import Fraction

from symcount.dims.conditions import Condition, multiples
from symcount.dims.expr import (
    Atom,
    Call,
    Dim,
    Symbol,
    atoms_of,
    content,
    floor,
    from_atom,
    from_number,
    ratio,
    symbol_name,
    total,
)
from symcount.dims.substitution import map_atoms, substitute


def _is_rounded(size: Dim) -> bool:
    return not all(isinstance(atom, Symbol) for atom in atoms_of(size))


def without_first_phase(size: Dim, depths: Collection[str]) -> Dim:
    """⌈L/2⌉ as L − ⌊L/2⌋, so that alternating blocks of equal cost add up to L."""

    def replace(atom: Atom) -> Dim:
        if isinstance(atom, Call) and atom.function == "floor":
            (arg,) = atom.args
            period = content(arg).denominator
            depth = arg * period - (period - 1)
            if symbol_name(depth) in depths:
                offsets = (from_number(Fraction(n, period)) for n in range(period - 1))
                return depth - total(floor(ratio(depth, period) + n) for n in offsets)
        return from_atom(atom)

    return map_atoms(size, replace) if _is_rounded(size) else size


def without_exact_roundings(size: Dim, conditions: Iterable[Condition]) -> Dim:
    """⌊H/4⌋ as H/4 where a condition says that 32 divides H."""
    if not (_is_rounded(size) and (steps := multiples(conditions))):
        return size
    stretched = {name: step * own for name, (step, own) in steps.items()}
    shrunk = {name: ratio(own, step) for name, (step, own) in steps.items()}

    def replace(atom: Atom) -> Dim:
        exact = substitute(from_atom(atom), stretched)
        return from_atom(atom) if _is_rounded(exact) else substitute(exact, shrunk)

    return map_atoms(size, replace)
