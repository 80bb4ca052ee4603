"""The conditions under which a formula holds, and their plainest wording."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple

from symcount.dims.arithmetic import ratio
from symcount.dims.bounds import Prover
from symcount.dims.evaluator import Evaluator
from symcount.dims.expr import (
    Call,
    Dim,
    Number,
    Symbol,
    as_number,
    atoms_of,
    content,
    from_atom,
    from_number,
    is_whole,
    lowest_powers,
    prod,
    symbol_name,
    symbols_of,
    terms_of,
)
from symcount.dims.substitution import substitute

_FAR = 1 << 24
_MAX_PERIOD = 1024


class Condition(NamedTuple):
    left: Dim
    relation: Literal["=", "≥", "≤", "divides"]
    right: Dim

    def __str__(self) -> str:
        return f"{self.left} {self.relation} {self.right}"

    @property
    def symbols(self) -> frozenset[str]:
        return symbols_of(self.left, self.right)

    def at(self, values: Mapping[str, Dim]) -> "Condition":
        left, right = substitute(self.left, values), substitute(self.right, values)
        return Condition(left, self.relation, right)

    def holds(self, values: Mapping[str, Dim]) -> bool | None:
        """Whether it is met at these values; `None` while a symbol is open."""
        bound = self.at(values)
        left, right = as_number(bound.left), as_number(bound.right)
        return None if left is None or right is None else self.relates(left, right)

    def relates(self, left: Number, right: Number) -> bool:
        if self.relation == "divides":
            return left != 0 and right % left == 0
        return {"=": left == right, "≥": left >= right, "≤": left <= right}[self.relation]


def wholeness(size: Dim) -> Condition:
    """That a size with a denominator is a whole number."""
    below = (from_atom(atom, -n) for atom, n in lowest_powers(size).items() if n < 0)
    denominator = content(size).denominator * prod(below)
    return Condition(denominator, "divides", size * denominator)


def only_symbol(*sizes: Dim) -> Symbol | None:
    """The one symbol in these sizes, if there is just one and it is a whole, bounded size."""
    if len(symbols_of(*sizes)) != 1:
        return None
    atom = next(atom for size in sizes for atom in atoms_of(size))
    if isinstance(atom, Call):
        return only_symbol(*atom.args)
    return atom if isinstance(atom, Symbol) and atom.whole and atom.least is not None else None


def is_rising(size: Dim) -> bool:
    """Whether the size, linear in its atoms, never falls as a symbol grows."""
    for monomial, factor in terms_of(size).items():
        match monomial:
            case ():
                pass
            case ((Symbol(), 1),) if factor > 0:
                pass
            case ((Call(function="floor" | "Max" | "Min", args=args), 1),) if factor > 0:
                if not all(map(is_rising, args)):
                    return False
            case _:
                return False
    return True


def _first(holds: Callable[[int], object], low: int) -> int | None:
    """The least value from `low` on for a test that, once met, stays met."""
    high = low
    while not holds(high):
        if high > _FAR:
            return None
        low, high = high + 1, 2 * high + 1
    return low + bisect_left(range(low, high), True, key=lambda n: bool(holds(n)))


def as_limit(condition: Condition) -> Condition | None:
    """An inequality in one symbol as a limit on it: ⌊H/4⌋ ≥ 3 is H ≥ 12."""
    sole = only_symbol(condition.left, condition.right)
    if sole is None or condition.relation not in ("≥", "≤"):
        return None
    margin = (condition.left - condition.right) * (1 if condition.relation == "≥" else -1)
    if is_rising(margin):
        least = _first(lambda n: condition.holds({sole.name: n}), sole.least or 0)
        return None if least is None else Condition(from_atom(sole), "≥", least)
    if is_rising(-margin):
        past = _first(lambda n: not condition.holds({sole.name: n}), sole.least or 0)
        return None if past is None else Condition(from_atom(sole), "≤", past - 1)
    return None


def _span(size: Dim) -> int:
    """A period of the roundings in a size."""
    calls = (atom for atom in atoms_of(size) if isinstance(atom, Call))
    return math.lcm(content(size).denominator, *(_span(a) for atom in calls for a in atom.args))


def _as_multiple(condition: Condition) -> Condition | None:
    """A condition on one symbol that holds just at the multiples of a number, said so."""
    sole = only_symbol(condition.left, condition.right)
    if sole is None:
        return None
    period = math.lcm(_span(condition.left), _span(condition.right))
    if condition.relation == "divides" and isinstance(condition.left, int):
        period *= condition.left
    if not 1 < period <= _MAX_PERIOD:
        return None
    sides = Evaluator((condition.left, condition.right), [sole.name])
    met = [n for n in range(1, 2 * period + 1) if condition.relates(*sides({sole.name: n}))]
    if len(met) > 1 and met == list(range(met[0], 2 * period + 1, met[0])):
        return Condition(met[0], "divides", from_atom(sole))
    return None


def _as_inequality(condition: Condition) -> Condition | None:
    """Min(S, 512) = S says that S ≤ 512."""
    difference = condition.left - condition.right
    for atom in atoms_of(difference):
        if isinstance(atom, Call) and atom.function in ("Min", "Max") and len(atom.args) == 2:
            for chosen, other in (atom.args, atom.args[::-1]):
                gap = from_atom(atom) - chosen
                if len(terms_of(ratio(difference, gap))) == 1:
                    return Condition(chosen, "≤" if atom.function == "Min" else "≥", other)
    return None


def _is_simple(division: Condition) -> bool:
    return len(terms_of(division.left)) == 1


def _plain(condition: Condition) -> Condition:
    if condition.relation == "divides" and condition.left != 0:
        condition = (
            wholeness(ratio(condition.right, condition.left))
            if _is_simple(condition)
            else condition
        )
    left, relation, right = condition
    if relation == "=":
        condition = _as_inequality(condition) or _as_multiple(condition) or condition
    elif relation == "divides" and isinstance(left, int) and left > 0:
        whole = ratio(right, left)
        times = content(whole).denominator
        if len(terms_of(whole)) == 1:
            reduced = ratio(whole, from_number(content(whole)))
        else:
            reduced = whole * times
        if is_whole(reduced):
            condition = Condition(times, "divides", reduced)
        if symbol_name(condition.right) is None:
            condition = _as_multiple(condition) or condition
    if condition.relation == "=":
        condition = _reduced_equality(condition)
    return as_limit(condition) or condition


def _reduced_equality(condition: Condition) -> Condition:
    """Cancel what the two sides share: 64·B·S = 2560·B is S = 40."""
    difference = condition.left - condition.right
    shared = lowest_powers(difference).items()
    symbols = (from_atom(atom, n) for atom, n in shared if isinstance(atom, Symbol))
    common = from_number(content(difference)) * prod(symbols)
    if len(terms_of(difference)) < 2 or common == 1:
        left, right = condition.left, condition.right
    else:
        left, right = ratio(condition.left, common), ratio(condition.right, common)
    return Condition(left, "=", right) if symbols_of(left) else Condition(right, "=", left)


def tidy(conditions: Iterable[Condition]) -> list[Condition]:
    """The same demands, each in its plainest form, without those that others imply."""
    merged: dict[tuple[object, ...], Condition] = {}
    for condition in map(_plain, dict.fromkeys(conditions)):
        left, relation, right = condition
        if relation == "divides" and isinstance(left, int):
            before = merged.get((relation, right), condition).left
            assert isinstance(before, int)
            if left != 1:
                merged[relation, right] = Condition(math.lcm(before, left), relation, right)
        elif relation in ("≥", "≤") and isinstance(right, int):
            before = merged.get((relation, left), condition).right
            assert isinstance(before, int)
            limit = max(before, right) if relation == "≥" else min(before, right)
            merged[relation, left] = Condition(left, relation, limit)
        else:
            sides = frozenset((left, right)) if relation == "=" else (left, right)
            merged.setdefault((relation, sides, None), condition)
    kept = [condition for condition in merged.values() if condition.symbols]
    wholes = [ratio(c.right, c.left) for c in kept if c.relation == "divides"]
    kept = [c for c in kept if c.relation != "divides" or not _is_implied(c, wholes)]
    stretched = {name: step * own for name, (step, own) in multiples(kept).items()}
    return [c for c in kept if multiples([c]) or not _is_identity(c.at(stretched))]


def multiples(conditions: Iterable[Condition]) -> dict[str, tuple[int, Dim]]:
    """For each symbol that a number must divide: that number, and the symbol."""
    return {
        name: (left, right)
        for left, relation, right in conditions
        if relation == "divides" and isinstance(left, int) and (name := symbol_name(right))
    }


def _is_identity(condition: Condition) -> bool:
    left, relation, right = condition
    if relation == "divides":
        return is_whole(ratio(right, left))
    margin = right - left if relation == "≤" else left - right
    return margin == 0 if relation == "=" else Prover({}).nonnegative(margin)


def common_step(conditions: Iterable[Condition], size: Dim, value: int) -> int | None:
    """The least divisor of `value` whose multiples meet every condition on this symbol alone."""
    (name,) = symbols_of(size)
    own = [c for c in conditions if c.symbols == {name} and c.relation in ("=", "divides")]
    steps = (step for step in range(1, min(value, _MAX_PERIOD) + 1) if value % step == 0)
    return next((n for n in steps if all(_is_identity(c.at({name: n * size})) for c in own)), None)


def _is_implied(condition: Condition, wholes: list[Dim]) -> bool:
    """Whether its quotient is a whole multiple of another that is known to be whole."""
    own = ratio(condition.right, condition.left)
    return any(other != own and is_whole(ratio(own, other)) for other in wholes)
