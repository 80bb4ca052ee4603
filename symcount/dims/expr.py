"""Sizes: an `int`, or a polynomial over symbols and rounded terms, in one canonical form.

Equal polynomials compare equal with `==`. Arithmetic returns a plain `int` whenever it can, so
code written for sizes runs at integer speed on a concrete model.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from fractions import Fraction
from itertools import count
from typing import TYPE_CHECKING, TypeAlias

from symcount.errors import SizeError, SymcountError

MAX_TERMS = 100_000  # in one product
MAX_BITS = 4096  # of one number
MAX_DEGREE = 64
MAX_NESTING = 100  # of floors, minima and maxima

_serial = count()


class Atom:
    """A factor that arithmetic does not look into. Atoms are interned: compare them with `is`."""

    __slots__ = ("depth", "serial", "symbols", "whole")

    def __init__(self, symbols: frozenset[str], whole: bool, depth: int) -> None:
        self.serial = next(_serial)
        self.symbols = symbols
        self.whole = whole
        self.depth = depth


class Symbol(Atom):
    """A named size, at least `least`; `None` for a value that may be negative."""

    __slots__ = ("least", "name")

    def __init__(self, name: str, least: int | None, whole: bool) -> None:
        super().__init__(frozenset((name,)), whole, 0)
        self.name = name
        self.least = least

    def __reduce__(self) -> tuple[object, ...]:
        return _interned_symbol, (self.name, self.least, self.whole)


class Call(Atom):
    """`floor`, `ceiling`, `Max`, `Min`, `power` or `inverse`, where it cannot be simplified."""

    __slots__ = ("args", "function")

    def __init__(self, function: str, args: tuple[Dim, ...]) -> None:
        rounds = function in ("floor", "ceiling")
        whole = rounds or (function != "inverse" and all(map(is_whole, args)))
        depth = 1 + max((atom.depth for arg in args for atom in atoms_of(arg)), default=0)
        if depth > MAX_NESTING:
            raise SymcountError(f"a size nests over {MAX_NESTING} roundings; set its symbols")
        super().__init__(symbols_of(*args), whole, depth)
        self.function = function
        self.args = args

    def __reduce__(self) -> tuple[object, ...]:
        return _interned_call, (self.function, self.args)


Number: TypeAlias = int | Fraction
Monomial: TypeAlias = tuple[tuple[Atom, int], ...]


class Expr:
    """A sum of rational multiples of monomials. Build one from `symbol` and arithmetic."""

    __slots__ = ("_hash", "_symbols", "terms")

    def __init__(self, terms: dict[Monomial, Number]) -> None:
        self.terms = terms
        self._hash: int | None = None
        self._symbols: frozenset[str] | None = None

    @property
    def symbols(self) -> frozenset[str]:
        if self._symbols is None:
            found = (atom.symbols for monomial in self.terms for atom, _ in monomial)
            self._symbols = frozenset().union(*found)
        return self._symbols

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.terms == other.terms

    def __reduce__(self) -> tuple[object, ...]:
        return _from_unordered, (list(self.terms.items()),)

    def __add__(self, other: Dim) -> Dim:
        return self if other == 0 else total((self, other))

    __radd__ = __add__

    def __neg__(self) -> Dim:
        return Expr({monomial: -factor for monomial, factor in self.terms.items()})

    def __sub__(self, other: Dim) -> Dim:
        return 0 if self == other else self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __mul__(self, other: Dim) -> Dim:
        if not isinstance(other, Expr):
            return scale(self, other)
        if len(self.terms) * len(other.terms) > MAX_TERMS:
            raise SymcountError(f"a size has over {MAX_TERMS:,} terms; set some of its symbols")
        terms: dict[Monomial, Number] = {}
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                monomial = multiply_monomials(left, right)
                terms[monomial] = terms.get(monomial, 0) + a * b
        return from_terms(terms)

    __rmul__ = __mul__

    def __floordiv__(self, other: Dim) -> Dim:
        return self if other == 1 else arithmetic.floor(arithmetic.ratio(self, other))

    def __rfloordiv__(self, other: Dim) -> Dim:
        return arithmetic.floor(arithmetic.ratio(other, self))

    def __mod__(self, other: Dim) -> Dim:
        return self - other * (self // other)

    def __rmod__(self, other: Dim) -> Dim:
        return other - self * (other // self)

    def __repr__(self) -> str:
        from symcount.dims.notation import show

        return show(self)

    def __format__(self, spec: str) -> str:
        return repr(self)

    def _sympy_(self) -> object:
        from symcount.dims.to_sympy import to_sympy

        return to_sympy(self)


Dim: TypeAlias = int | Expr

_symbols: dict[tuple[str, int | None, bool], Expr] = {}
_calls: dict[tuple[str, tuple[Dim, ...]], Expr] = {}


def symbol(name: str, *, least: int | None = 1, whole: bool = True) -> Expr:
    key = (name, least if whole else least and 0, whole)  # a multiplier may be below 1
    if key not in _symbols:
        _symbols.setdefault(key, from_atom(Symbol(*key)))
    return _symbols[key]


def call(function: str, *args: Dim) -> Expr:
    key = (function, args)
    if key not in _calls:
        _calls.setdefault(key, from_atom(Call(*key)))
    return _calls[key]


def _interned_symbol(name: str, least: int | None, whole: bool) -> Atom | None:
    return as_atom(symbol(name, least=least, whole=whole))


def _interned_call(function: str, args: tuple[Dim, ...]) -> Atom | None:
    return as_atom(call(function, *args))


def _from_unordered(terms: Iterable[tuple[Monomial, Number]]) -> Expr:
    """Atoms are ordered by when they were made, which differs between processes."""
    return Expr({tuple(sorted(m, key=lambda p: p[0].serial)): factor for m, factor in terms})


def from_atom(atom: Atom, exponent: int = 1) -> Expr:
    return Expr({((atom, exponent),): 1})


def from_number(number: Number) -> Dim:
    return from_terms({(): number})


def from_terms(terms: Mapping[Monomial, Number]) -> Dim:
    kept: dict[Monomial, Number] = {
        monomial: factor.numerator if factor.denominator == 1 else factor
        for monomial, factor in terms.items()
        if factor
    }
    if not kept:
        return 0
    if len(kept) == 1 and isinstance(constant := kept.get(()), int):
        return constant
    return Expr(kept)


def terms_of(size: Dim) -> Mapping[Monomial, Number]:
    if isinstance(size, Expr):
        return size.terms
    return {(): size} if size else {}


def atoms_of(size: Dim) -> list[Atom]:
    """The top-level factors of every term, each once."""
    return list({atom: None for monomial in terms_of(size) for atom, _ in monomial})


def symbols_of(*sizes: object) -> frozenset[str]:
    return frozenset().union(*(size.symbols for size in sizes if isinstance(size, Expr)))


def as_number(size: Dim) -> Number | None:
    """The value of a size that has no symbols."""
    if not isinstance(size, Expr):
        return size
    return size.terms.get(()) if len(size.terms) == 1 else None


def as_atom(size: Dim) -> Atom | None:
    if isinstance(size, Expr) and len(size.terms) == 1:
        ((monomial, factor),) = size.terms.items()
        if factor == 1 and len(monomial) == 1 and monomial[0][1] == 1:
            return monomial[0][0]
    return None


def symbol_name(size: Dim) -> str | None:
    """The name of a size that is just one symbol."""
    atom = as_atom(size)
    return atom.name if isinstance(atom, Symbol) else None


def is_whole_monomial(monomial: Monomial) -> bool:
    return all(atom.whole and exponent > 0 for atom, exponent in monomial)


def is_whole(size: Dim) -> bool:
    """Whether the size is an integer for all values of its symbols, on its face."""
    return all(
        factor.denominator == 1 and is_whole_monomial(monomial)
        for monomial, factor in terms_of(size).items()
    )


def multiply_monomials(left: Monomial, right: Monomial) -> Monomial:
    if not left or not right:
        return left or right
    exponents = dict(left)
    for atom, exponent in right:
        exponents[atom] = exponents.get(atom, 0) + exponent
    return tuple(sorted((p for p in exponents.items() if p[1]), key=lambda p: p[0].serial))


def scale(size: Dim, factor: Number) -> Dim:
    if factor == 1:
        return size
    return from_terms({monomial: own * factor for monomial, own in terms_of(size).items()})


def total(sizes: Iterable[Dim]) -> Dim:
    """The sum, in time linear in the number of terms."""
    constant = 0
    terms: dict[Monomial, Number] = {}
    for size in sizes:
        if isinstance(size, Expr):
            for monomial, factor in size.terms.items():
                terms[monomial] = terms.get(monomial, 0) + factor
        else:
            constant += size
    if not terms:
        return constant
    terms[()] = terms.get((), 0) + constant
    return from_terms(terms)


def prod(sizes: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for size in sizes:
        result = result * size
    return result


def lowest_powers(*sizes: Dim) -> dict[Atom, int]:
    """The least exponent of each of the first size's atoms over all terms, where that is not 0."""
    monomials = [dict(monomial) for size in sizes for monomial in terms_of(size)]
    lowest = {atom: min(m.get(atom, 0) for m in monomials) for atom in atoms_of(sizes[0])}
    return {atom: exponent for atom, exponent in lowest.items() if exponent}


def content(size: Dim) -> Fraction:
    """The largest positive rational that leaves whole coefficients when divided out."""
    factors = terms_of(size).values()
    numerator = math.gcd(*(factor.numerator for factor in factors))
    return Fraction(numerator or 1, math.lcm(*(factor.denominator for factor in factors)))


def check_magnitude(size: Dim) -> Dim:
    """Refuse a number or a degree that no real model has, before it is multiplied further."""
    for monomial, factor in terms_of(size).items():
        too_long = max(abs(factor.numerator), factor.denominator).bit_length() > MAX_BITS
        if too_long or any(abs(exponent) > MAX_DEGREE for _, exponent in monomial):
            raise SizeError(f"a size is past the limit of 2^{MAX_BITS} or degree {MAX_DEGREE}")
    return size


# Last, because `//` and `%` need the rounding rules, which are built from the names above.
if TYPE_CHECKING:
    from symcount.dims import arithmetic
else:
    import symcount.dims.arithmetic as arithmetic
