"""Division, rounding and powers of sizes, each reduced to its canonical form."""

from __future__ import annotations

import math
from fractions import Fraction

from symcount.dims.expr import (
    MAX_BITS,
    Call,
    Dim,
    Expr,
    Monomial,
    Number,
    as_number,
    call,
    check_magnitude,
    content,
    from_number,
    from_terms,
    is_whole_monomial,
    multiply_monomials,
    scale,
    terms_of,
)
from symcount.errors import SizeError


def _inverted(monomial: Monomial) -> Monomial:
    return tuple((atom, -exponent) for atom, exponent in monomial)


def _rank(monomial: Monomial) -> list[tuple[int, int]]:
    """Lexicographic order, newest atom first."""
    return [(atom.serial, exponent) for atom, exponent in reversed(monomial)]


def quotient(dividend: Dim, divisor: Dim) -> Dim | None:
    """The polynomial that gives `dividend` when multiplied by `divisor`, if there is one."""
    terms = terms_of(divisor)
    if not terms:
        return None
    leader = max(terms, key=_rank)
    reciprocal = from_terms({_inverted(leader): Fraction(1) / terms[leader]})
    if len(terms) == 1:
        return dividend * reciprocal
    result: Dim = 0
    for _ in range(4 * len(terms_of(dividend)) + 4):
        if dividend == 0:
            return result
        head = max(terms_of(dividend), key=_rank)
        left = dict(multiply_monomials(head, _inverted(leader)))
        if any(left.get(atom, 0) < 0 for atom, _ in leader):
            return None
        step = from_terms({head: terms_of(dividend)[head]}) * reciprocal
        result, dividend = result + step, dividend - step * divisor
    return None


def ratio(dividend: Dim, divisor: Dim) -> Dim:
    """True division."""
    if divisor == 0:
        raise SizeError("division by zero")
    if isinstance(dividend, int) and isinstance(divisor, int) and dividend % divisor == 0:
        return dividend // divisor
    exact = quotient(dividend, divisor)
    return dividend * call("inverse", divisor) if exact is None else exact


def _denominator(size: Expr) -> int | None:
    """The `q` for which the terms with symbols are always a multiple of 1/q."""
    varying = {monomial: factor for monomial, factor in size.terms.items() if monomial}
    if not all(map(is_whole_monomial, varying)):
        return None
    return math.lcm(*(factor.denominator for factor in varying.values()))


def _is_negative(size: Expr) -> bool:
    return all(factor < 0 for monomial, factor in size.terms.items() if monomial)


def floor(size: Dim) -> Dim:
    """Round down. Whole terms move out, and ⌊(⌊x/a⌋ + b)/c⌋ becomes ⌊(x + ab)/(ac)⌋."""
    if (number := as_number(size)) is not None:
        return math.floor(number)
    assert isinstance(size, Expr)
    if _is_negative(size):
        return -ceiling(-size)
    whole: dict[Monomial, Number] = {
        monomial: math.floor(factor)
        for monomial, factor in size.terms.items()
        if is_whole_monomial(monomial)
    }
    outside = from_terms(whole)
    inside = size - outside
    if not isinstance(inside, Expr) or not inside.symbols:
        return outside
    if (q := _denominator(inside)) is None:
        return outside + call("floor", inside)
    offset = Fraction(math.floor(inside.terms.get((), 0) * q), q)
    inside = from_terms({**inside.terms, (): offset})
    for monomial, factor in terms_of(inside).items():
        match monomial:
            case ((Call(function="floor", args=(nested,)), 1),) if factor * q == 1:
                rest = inside - from_terms({monomial: factor})
                return outside + floor(rest + scale(nested, factor))
    return outside + call("floor", inside)


def ceiling(size: Dim) -> Dim:
    if (number := as_number(size)) is not None:
        return math.ceil(number)
    assert isinstance(size, Expr)
    if _is_negative(size):
        return -floor(-size)
    if _denominator(size) is None:
        return call("ceiling", size)
    q = content(size).denominator
    return floor(size + from_number(Fraction(q - 1, q)))


def ceil_div(dividend: Dim, divisor: Dim) -> Dim:
    """For a dividend that is a size, and so whole even if it is written as d/2."""
    if divisor == 1:
        return dividend
    if isinstance(dividend, int) and isinstance(divisor, int) and divisor:
        return -(-dividend // divisor)
    return ceiling(ratio(dividend, divisor))


def power(base: Dim, exponent: Dim) -> Dim:
    if isinstance(exponent, Expr):
        if not exponent.symbols:
            raise SizeError(f"the exponent {exponent} is not a whole number")
        return call("power", base, exponent)
    if abs(exponent) > MAX_BITS:
        raise SizeError(f"an exponent is past the limit of {MAX_BITS}")
    result: Dim = 1
    for _ in range(abs(exponent)):
        result = check_magnitude(result * base)
    return result if exponent >= 0 else ratio(1, result)
