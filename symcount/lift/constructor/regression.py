"""The exact closed form of a size, from its values at several points.

The candidates are built from the arguments and from the sizes that were found before. They are
tried from the simplest on, and the first that gives every value exactly is taken.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property, partial
from typing import Any

import numpy as np

from symcount.dims import (
    Dim,
    Expr,
    ceiling,
    floor,
    from_number,
    maximum,
    minimum,
    power,
    prod,
    ratio,
    total,
)
from symcount.dims.expr import Call, atoms_of, terms_of
from symcount.lift.constructor.points import Points, Vector, agree, rounded_down, rounded_up

_MOST_KNOWN = 32  # sizes that a search builds on, the latest first
_MOST_FAILURES = 12  # of full searches in one fit, after which only quick ones are made
_LARGEST_EXPONENT = 16  # of an argument that may be one
_DENOMINATORS = (*range(1, 17), 20, 24, 25, 32, 40, 48, 50, 64, 100, 128, 256, 512, 1000, 1024)


def _fraction(number: float) -> Dim:
    return from_number(Fraction(number).limit_denominator(1 << 16))


def _is_whole(values: Vector) -> bool:
    return bool(agree(values, np.round(values)).all())


def _may_be_rounded(values: Vector) -> bool:
    """Two values show one step, which any rounding can be made to take."""
    return _is_whole(values) and len(set(values)) > 2


def _roundings(x: Any, step: Any, down: Any, up: Any, larger: Any, share: Any) -> Iterator[Any]:
    """The ways to round x to a multiple of `step`, in steps. They serve vectors and sizes."""
    steps, whole = share(x, step), share(down(x), step)
    yield down(steps)
    yield down(steps + share(step - 1, step))
    yield up(steps)
    half, quarter, most = share(1, 2), share(1, 4), share(9, 10)
    yield larger(down(steps + half), up(most * steps))  # MobileNet's make_divisible
    yield down(steps + half)
    yield up(half * steps - quarter) + down(half * steps + quarter)  # Python's round
    yield larger(down(steps + half), up(most * whole))
    yield down(share(up(x), step))


class Basis:
    """The sizes that a closed form may be built from, with their values at the points."""

    def __init__(self, points: Points, variables: Iterable[Expr], known: Iterable[Expr]) -> None:
        self.points = points
        self._seen: set[bytes] = set()
        self.variables = self._new(variables)
        small = (v for v in self.variables if points.of(v).max() <= _LARGEST_EXPONENT)
        self.powers = self._new(power(2, v) for v in small if _is_whole(points.of(v)))
        self.known = self._new(known)[:_MOST_KNOWN]
        self.sizes = [*self.variables, *self.known, *self.powers]

    def _new(self, sizes: Iterable[Dim]) -> list[Dim]:
        """Those that vary, and are no multiple of one before."""
        kept = []
        for size in sizes:
            values = self.points.of(size)
            if np.isfinite(values).all() and values.min() != values.max():
                key = np.round(values / np.abs(values).max(), 10).tobytes()
                if key not in self._seen:
                    self._seen.add(key)
                    kept.append(size)
        return kept

    def matrix(self, sizes: Sequence[Dim]) -> Vector:
        return np.array([self.points.of(size) for size in sizes]).reshape(-1, len(self.points))

    @cached_property
    def _products(self) -> tuple[list[tuple[int, int, int]], Vector]:
        """Each size, and each product and ratio of two: their positions and the second's power."""
        values, count = self.matrix(self.sizes), len(self.sizes)
        pairs = [(a, a, 0) for a in range(count)]
        pairs += [(a, b, 1) for b in range(count) for a in range(b + 1)]
        divisors = [b for b in range(count) if values[b].all()]
        pairs += [(a, b, -1) for b in divisors for a in range(count) if a != b]
        first, second, exponents = np.array(pairs, dtype=int).reshape(-1, 3).T
        return pairs, values[first] * values[second] ** exponents[:, None]

    @property
    def products(self) -> Vector:
        return self._products[1]

    def product(self, row: int) -> Dim:
        first, second, exponent = self._products[0][row]
        return self.sizes[first] * power(self.sizes[second], exponent)


def _lines(y: Vector, candidates: Vector) -> tuple[Vector, Vector, Vector]:
    """For each candidate, the slope and offset of y on it, and the spread of what is left."""
    centred = candidates - candidates.mean(axis=1, keepdims=True)
    slopes = centred @ (y - y.mean()) / (centred * centred).sum(axis=1)
    left = y - slopes[:, None] * candidates
    return slopes, left.mean(axis=1), np.ptp(left, axis=1)


def _linear_in_one(basis: Basis, y: Vector) -> Iterator[Dim]:
    slopes, offsets, spreads = _lines(y, basis.matrix(basis.sizes))
    for row in sorted(np.flatnonzero(spreads < 1e-6), key=lambda row: abs(offsets[row]) > 1e-6):
        yield basis.sizes[row] * _fraction(slopes[row]) + _fraction(offsets[row])


def _monomials(basis: Basis, y: Vector) -> Iterator[Dim]:
    """A product of powers of the arguments, times at most two other sizes."""
    factors = [f for f in (*basis.variables, *basis.powers) if basis.points.of(f).min() > 0]
    others = [1, *(size for size in basis.known if basis.points.of(size).min() > 0)]
    if y.min() <= 0:
        return
    if len(y) < len(factors) + 4:
        factors = []
    design, logs = np.log(basis.matrix([*factors, 2])), np.log(basis.matrix(others))
    first, second = np.tril_indices(len(others))
    order = np.argsort(second > 0, kind="stable")
    first, second = first[order], second[order]
    targets = np.log(y) - logs[first] - logs[second]
    exponents = np.round(targets @ np.linalg.pinv(design))[:, :-1]
    left = targets - exponents @ design[:-1]
    exact = np.flatnonzero(np.ptp(left, axis=1) < 1e-9)
    for row in sorted(exact, key=lambda row: (first[row] > 0, np.abs(exponents[row]).sum())):
        powers = (power(f, int(n)) for f, n in zip(factors, exponents[row], strict=True))
        rest = others[first[row]] * others[second[row]] * _fraction(math.exp(left[row, 0]))
        yield rest * prod(powers)


def _combination(basis: Basis, y: Vector, terms: Sequence[Dim]) -> Dim:
    design, weights = basis.matrix([1, *terms]), 1 / np.maximum(np.abs(y), 1)
    factors = np.linalg.lstsq((design * weights).T, y * weights, rcond=None)[0]
    simple = (from_number(Fraction(factor).limit_denominator(8)) for factor in factors)
    return total(factor * term for factor, term in zip(simple, (1, *terms), strict=True))


def _sums(basis: Basis, y: Vector, longest: int = 10) -> Iterator[Dim]:
    """A few terms, chosen one by one for how much each explains, from several first choices."""
    if len(y) > len(basis.variables) + 4:
        yield _combination(basis, y, basis.variables)
    weights = 1 / np.maximum(np.abs(y), np.median(np.abs(y)) or 1)
    for first in (None, *range(len(basis.sizes if longest > 2 else basis.variables))):
        terms, left = basis.products * weights, y * weights
        terms /= np.linalg.norm(terms, axis=1, keepdims=True)
        chosen: list[int] = []
        direction = weights
        for _ in range(min(len(y) // 2, longest + 1, 11 if first is None else 4)):
            direction = direction / np.linalg.norm(direction)
            terms -= np.outer(terms @ direction, direction)
            left = left - (left @ direction) * direction
            if np.abs(left).max() < 1e-9:
                size = _combination(basis, y, list(map(basis.product, chosen)))
                if len(terms_of(size)) + 1 < len(set(y)):  # or any values would have such a sum
                    yield size
                break
            lengths = np.sqrt(np.einsum("ij,ij->i", terms, terms))
            gains = np.where(lengths > 1e-7, np.abs(terms @ left) / lengths, 0)
            best = int(np.argmax(gains >= gains.max() * (1 - 1e-9)))
            chosen.append(best if chosen or first is None else first)
            if lengths[chosen[-1]] <= 1e-7:
                break
            direction = terms[chosen[-1]]


def _steps(basis: Basis, y: Vector) -> list[Dim]:
    """What every value is a multiple of."""
    common = math.gcd(*(round(value) for value in y))
    dividing = [s for s in basis.sizes if _is_whole(y / basis.points.of(s))]
    halves = [common >> shift for shift in range(4) if common >> shift << shift == common]
    return [*dict.fromkeys((*halves, 1)), *dividing]


def _rounded_multiples(basis: Basis, y: Vector) -> Iterator[Dim]:
    """A multiple of a size or of a product, rounded: int(dim * ratio), make_divisible(…)."""
    if not _may_be_rounded(y):
        return
    positive = basis.products.min(axis=1) > 0
    for step in _steps(basis, y):
        steps = basis.points.of(step)
        lowest = ((y - 1.2 * steps) / basis.products).max(axis=1)
        highest = ((y + steps) / basis.products).min(axis=1)
        found = []
        for row in np.flatnonzero(positive & (lowest < highest) & (highest > 0))[:16]:
            low, high = max(lowest[row], 1e-4), highest[row]
            near = ((math.ceil(low * q), math.floor(high * q), q) for q in _DENOMINATORS)
            factors = [(n, q) for a, b, q in near for n in range(a, min(b, a + 64) + 1)]
            multiples = np.array([n / q for n, q in factors])[:, None] * basis.products[row]
            ways = _roundings(multiples, steps, rounded_down, rounded_up, np.maximum, np.divide)
            for way, values in enumerate(ways):
                for match in np.flatnonzero((values * steps == y).all(axis=1))[:1]:
                    n, q = factors[match]
                    found.append((q if n > 1 or q > 16 else 1, row, way, Fraction(n, q)))
        for _, row, way, factor in sorted(found):
            size = basis.product(row) * from_number(factor)
            yield step * list(_roundings(size, step, floor, ceiling, maximum, ratio))[way]


def _twice_rounded(basis: Basis, y: Vector) -> Iterator[Dim]:
    """As a gated layer's width is: int(ratio * int(8 * dim / 3)), up to a multiple."""
    whole = [size for size in basis.variables if _is_whole(basis.points.of(size))]
    factors = [ratio(8, 3), *(size for size in basis.variables if size not in whole)]
    inner = (floor(size * factor) for size in whole for factor in factors)
    variables = [size for size in basis.variables if isinstance(size, Expr)]
    known = [size for size in inner if isinstance(size, Expr)]
    yield from _rounded_multiples(Basis(basis.points, variables, known), y)


def _rounded_lines(basis: Basis, y: Vector) -> Iterator[Dim]:
    """⌊(a·x + b)/q⌋, as a kernel's padding or a strided size is."""
    slopes, _, spreads = _lines(y, basis.products)
    for row in np.flatnonzero(spreads < 1.5)[:16] if _may_be_rounded(y) else ():
        size = basis.product(row)
        for q in _DENOMINATORS:
            slope = Fraction(round(slopes[row] * q), q)
            left = y - float(slope) * basis.products[row]
            if slope and np.ptp(left) < 1:
                line = size * from_number(slope)
                yield floor(line) + math.ceil(left.max() - 1e-9)
                yield ceiling(line) + math.floor(left.min() + 1e-9)
                yield floor(line + ratio(math.ceil(left.max() * q - 1e-9), q))


def _shifted_ratios(basis: Basis, y: Vector) -> Iterator[Dim]:
    """⌊(a − b)/c⌋ + 1, as the number of windows is, and remainders."""
    whole = [size for size in basis.sizes[:24] if _is_whole(basis.points.of(size))]
    values = basis.matrix(whole)
    shifts = basis.matrix([0, 1, 2, *whole])
    for divisor in (*whole, 2, 3, 4):
        divisors = basis.points.of(divisor)
        left = y - rounded_down((values[:, None] - shifts) / divisors)
        for a, b in np.argwhere(np.ptp(left, axis=2) == 0):
            yield (whole[a] - (0, 1, 2, *whole)[b]) // divisor + int(left[a, b, 0])
        for sign in (1, -1):
            for a in np.flatnonzero((sign * values % divisors == y).all(axis=1)):
                yield sign * whole[a] % divisor


def _rounded_and_linear(basis: Basis, y: Vector) -> Iterator[Dim]:
    """Whole multiples of some sizes, plus one that is rounded."""
    if len(y) > len(basis.variables) + 4:
        factors = np.linalg.lstsq(basis.matrix([1, *basis.variables]).T, y, rcond=None)[0][1:]
        terms = zip(basis.variables, factors, strict=True)
        line = total(size * round(n) for size, n in terms if abs(n - round(n)) < 0.1)
        if line != 0:
            yield from (line + rest for rest in _rounded_lines(basis, y - basis.points.of(line)))


def _multiples_between(basis: Basis, y: Vector) -> Iterator[Dim]:
    """How many i from a to b have a given remainder, as where every n-th block is special."""
    small = [v for v in basis.variables if _is_whole(basis.points.of(v))]
    small = [v for v in small if np.median(basis.points.of(v)) <= _LARGEST_EXPONENT]
    ends = [end + shift for end in (*small, 0) for shift in (0, -1, 1, -2)]
    for period in (*small, 2, 3, 4, 5, 6):
        counts = rounded_down(basis.matrix(ends) / basis.points.of(period))
        left = y - (counts[:, None] - counts)
        for a, b in np.argwhere(np.ptp(left, axis=2) == 0):
            yield ends[a] // period - ends[b] // period + int(left[a, b, 0])


def _factored(basis: Basis, y: Vector) -> Iterator[Dim]:
    """A size times something simpler."""
    for size in basis.sizes:
        rest = y / basis.points.of(size)
        if _is_whole(rest):
            for search in (_linear_in_one, partial(_sums, longest=2)):
                yield from (size * found for found in search(basis, rest))


def _indicators(basis: Basis, y: Vector) -> Iterator[Dim]:
    """0 or 1, as for a projection that is there only if two widths differ."""
    if set(y) == {0, 1}:
        sizes = [size for size in basis.sizes if _is_whole(basis.points.of(size))]
        for a, b in ((a, b) for a in sizes for b in (0, 1, *sizes)):
            gap = basis.points.of(a) - basis.points.of(b)
            for is_one, size in ((gap > 0, 0), (gap != 0, b - a)):
                if (is_one == y).all() or (is_one != y).all():
                    differs = minimum(1, maximum(a - b, size))
                    yield from (differs, 1 - differs)


_Search = Callable[[Basis, Vector], Iterator[Dim]]
_PLAIN: tuple[_Search, ...] = (_linear_in_one, _monomials)
_UNBOUNDED: tuple[_Search, ...] = (
    *_PLAIN,
    partial(_sums, longest=2),
    _rounded_multiples,
    _rounded_lines,
    _shifted_ratios,
    _multiples_between,
    _sums,
    _rounded_and_linear,
    _twice_rounded,
    _factored,
)
_BOUNDED = tuple(
    one for one in _UNBOUNDED if one not in (_sums, _twice_rounded, _shifted_ratios, _factored)
)


class Regression:
    """It remembers the sizes that it has found, or been told of, and builds later ones on them.

    >>> from symcount.dims import symbol
    >>> d = symbol("d")
    >>> points = Points([{"d": n} for n in (10, 64, 100, 333, 512, 1000, 2047)])
    >>> Regression([d]).fit(points, [int(8 * row["d"] / 3) for row in points.rows]) == 8 * d // 3
    True
    """

    def __init__(self, variables: Iterable[Expr]) -> None:
        self.variables = list(variables)
        self._known: dict[Expr, None] = {}
        self._found: dict[tuple[Points, bytes], Dim] = {}
        self._failed: dict[tuple[Points, bytes, bool], int] = {}
        self._failures = 0
        self._bases: dict[Points, tuple[int, Basis]] = {}

    def remember(self, size: Dim) -> None:
        if isinstance(size, Expr) and size.symbols:
            self._known.setdefault(size)

    def fit(self, points: Points, values: Sequence[Any], *, plain: bool = False) -> Dim | None:
        """With `plain`, only products and lines are tried, which is quick."""
        if values.count(values[0]) == len(values):
            return from_number(Fraction(values[0]))
        y, plain = np.array(values, dtype=float), plain or self._failures >= _MOST_FAILURES
        key = (points, y.tobytes())
        if key not in self._found and self._failed.get((*key, plain)) != len(self._known):
            with np.errstate(all="ignore"):
                size = self._search(points, y, _PLAIN if plain else (*_UNBOUNDED, _indicators))
                if size is None and not plain:
                    size = self._bounded(points, y, depth=2)
            if size is None:
                self._failed[*key, plain] = len(self._known)
                self._failures += not plain
            else:
                self._found[key] = size
                self.remember(size)
        return self._found.get(key)

    def monomial(self, points: Points, y: Vector) -> Dim | None:
        """A product of powers of the variables alone."""
        variables = [size for size in self.variables if size.symbols <= points.names]
        found = _monomials(Basis(points, variables, ()), y)
        return next((size for size in found if points.gives(size, y)), None)

    def _basis(self, points: Points) -> Basis:
        if self._bases.get(points, (-1,))[0] != len(self._known):
            variables = [size for size in self.variables if size.symbols <= points.names]
            known = [size for size in reversed(self._known) if size.symbols <= points.names]
            self._bases[points] = len(self._known), Basis(points, variables, known)
        return self._bases[points][1]

    def _search(self, points: Points, y: Vector, searches: Sequence[_Search]) -> Dim | None:
        if y.min() == y.max():
            return _fraction(y[0])
        basis = self._basis(points)
        found = (size for search in searches if basis.sizes for size in search(basis, y))
        size = next((size for size in found if points.gives(size, y)), None)
        is_rounded = any(isinstance(atom, Call) for atom in atoms_of(size or 0))
        return (self.monomial(points, y) or size) if is_rounded else size

    def _bounded(self, points: Points, y: Vector, depth: int) -> Dim | None:
        """The larger or smaller of a bound and something that fits the other points."""
        variables = self._basis(points).sizes
        met = {size: agree(y, points.of(size)).sum() for size in variables}
        often = sorted((size for size in met if met[size] > 1), key=lambda size: -met[size])
        tried = 0
        for bound in (_fraction(y.min()), _fraction(y.max()), *often):
            limits = points.of(bound)
            free = ~agree(y, limits)
            if free.all() or free.sum() < 4 or ((y > limits).any() and (y < limits).any()):
                continue
            if (tried := tried + 1) > 2 * depth:
                break
            inner = self._search(points.where(free), y[free], _BOUNDED)
            if inner is None and depth > 1 and (~free).sum() > 1:
                inner = self._bounded(points.where(free), y[free], depth - 1)
            if inner is not None and points.gives(inner, y):
                return inner
            if inner is not None and (
                isinstance(bound, int) or (~agree(points.of(inner), y)).sum() > 1
            ):
                size = (maximum if (y > limits).any() else minimum)(bound, inner)
                if points.gives(size, y):
                    return size
        return None
