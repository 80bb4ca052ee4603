"""Finding points that the constructor accepts.

Every simple relation that the defaults meet, such as "heads divides dim", may be one that the
constructor demands. A point that it accepts rules out the relations which that point breaks, and a
point that it refuses makes them more suspect. Each new point breaks a few, so that the points end
up as general as the constructor allows.
"""

import copy
import math
import random
from collections.abc import Callable, Collection, Iterator, Mapping
from fractions import Fraction
from itertools import permutations, product
from typing import NamedTuple, TypeAlias

from symcount.dims import Condition, Expr, power, ratio
from symcount.dims.expr import Number
from symcount.errors import SymcountError
from symcount.lift.constructor.runs import Run

Point: TypeAlias = dict[str, Number]
SEED = 0
_PRIOR = 0.01  # that a relation is demanded
_LEAK = 0.05  # that a point is refused for a reason that no relation names
_SUSPECT = 0.3  # from here on, a relation is tested alone
_REFUSALS = 4  # in such tests, after which it is taken to be demanded
SMALL = 8  # an argument up to this may be a count or an exponent
_PARTS = ("head", "group", "patch", "window")  # words for what often must divide another argument


class Relation(NamedTuple):
    """`subject` is a multiple of, at least or at most `factor` times the product of `others`."""

    kind: str  # also "odd", "doubled": a power of two times `factor`, "halves": a multiple of 2^…
    subject: str
    factor: Number = 1
    others: tuple[str, ...] = ()

    def bound(self, point: Mapping[str, Number]) -> Number:
        bound = self.factor
        for name in self.others:
            bound *= 2 ** min(int(point[name]), 24) if self.kind == "halves" else point[name]
        return bound

    def holds(self, point: Mapping[str, Number]) -> bool:
        value, bound = point[self.subject], self.bound(point)
        match self.kind:
            case "≥":
                return value >= bound
            case "≤":
                return value <= bound
            case "even ratio":
                return bound != 0 and value // bound % 2 == 0 and value >= bound
            case "odd":
                return value % 2 == 1
            case "doubled":
                return value > 0 and math.log2(value / bound).is_integer()
        return bound != 0 and value % bound == 0

    def condition(self, symbols: Mapping[str, Expr]) -> Condition | None:
        subject, others = symbols[self.subject], [symbols[name] for name in self.others]
        factor = ratio(self.factor.numerator, self.factor.denominator)
        if self.kind == "halves":
            return Condition(factor * power(2, others[0]), "divides", subject)
        if self.kind == "multiple":
            return Condition(math.prod(others, start=factor), "divides", subject)
        if self.kind == "even ratio":
            return Condition(2, "divides", subject // others[0])
        if self.kind == "odd":
            return Condition(2, "divides", subject + 1)
        return Condition(subject, "≥", others[0]) if self.kind == "≥" and others else None


def _relations(point: Point) -> Iterator[Relation]:
    whole = [name for name, value in point.items() if isinstance(value, int)]
    for name, value in point.items():
        yield from (Relation("≥", name, value * Fraction(1, n)) for n in (1, 2))
        yield from (Relation("≤", name, max(value, 1) * n) for n in (1, 2, 4))
    for name in whole:
        yield from (Relation("multiple", name, n) for n in (2, 3, 4, 5, 7, 8, 16, 32, 64))
        yield from (Relation("odd", name), Relation("doubled", name, point[name] or 1))
    for name, other in permutations(whole, 2):
        yield Relation("≥", name, 1, (other,))
        yield from (Relation("multiple", name, n, (other,)) for n in (1, 2, 4))
        if "head" in other:
            yield Relation("even ratio", name, 1, (other,))  # as rotary embeddings need
        if 1 < point[other] <= SMALL:
            yield from (Relation("halves", name, n, (other,)) for n in (Fraction(1, 2), 1, 2, 4))
    for name, a, b in permutations(whole, 3):
        if a < b and min(point[a], point[b]) > 1 and any(word in a + b for word in _PARTS):
            yield Relation("multiple", name, 1, (a, b))


def _prior(relation: Relation) -> float:
    is_part = len(relation.others) == 1 and any(word in relation.others[0] for word in _PARTS)
    return 10 * _PRIOR if is_part and relation[::2] == ("multiple", 1) else _PRIOR


def _alternatives(value: Number) -> list[Number]:
    """Other values to try for one argument. The first that is accepted is enough."""
    if isinstance(value, Fraction):
        dyadic = (Fraction(round(value * 64 * n), 64) for n in (2, Fraction(1, 2)))
        return [new for new in dyadic if new] or [Fraction(1, 4)]
    near = [value + 1, 2 * value, value // 2, 3 * value, value - 1]
    near = near if value <= SMALL else [value // 2, 2 * value, value + 1, value - 1, 3 * value]
    return [new for new in dict.fromkeys(near) if 0 < new != value]


class Sampler:
    def __init__(self, build: Callable[[Point], Run], first: Run, *, is_free: bool) -> None:
        """`is_free` says that a large model costs no more to build than a small one."""
        self.defaults = dict(first.values)
        self.runs = [first]
        self.structural: set[str] = set()  # arguments that change the number of operations
        self.on_inputs: set[str] = set()
        self.fixed: set[str] = set()  # no other value was accepted
        self.inert: set[str] = set()  # another value changed nothing
        self.far: set[Run] = set()  # runs far past the others
        self.is_free = is_free
        self._build = build
        self._growth = 16 if is_free else 4 if first.totals[0] < 10**6 else 1  # type: ignore[operator]
        self._random = random.Random(SEED)
        self._tried: dict[tuple[Number, ...], Run | None] = {tuple(self.defaults.values()): first}
        self._demanded: set[Relation] = set()
        self._imposed: list[Relation] = []
        self._helpful: list[Relation] = []
        self._refusals: list[set[Relation]] = []
        self._alive = [
            r for r in dict.fromkeys(_relations(self.defaults)) if r.holds(self.defaults)
        ]

    def halving(self, levels: Collection[str], held: Collection[str]) -> Iterator["Sampler"]:
        """Samplers that keep to sizes which can be halved at every level with no remainder."""
        free = self.defaults.keys() - {*held, *self.structural}
        sizes = [n for n in sorted(free) if isinstance(v := self.defaults[n], int) and v > SMALL]
        on_inputs = [name for name in sizes if name in self.on_inputs]
        choices = [(on_inputs, factor) for factor in (Fraction(1, 2), 1, 2)]
        choices += (([name], Fraction(1, 2)) for name in sizes if name not in on_inputs)
        for level, (names, factor) in product(sorted(levels), choices):
            relations = (Relation("halves", name, factor, (level,)) for name in names)
            imposed = [r for r in relations if r.holds(self.defaults) and r not in self._demanded]
            if imposed and isinstance(self.defaults[level], int):
                other = copy.copy(self)
                other._imposed, other._tried = imposed, dict(self._tried)
                other.runs = [run for run in self.runs if all(r.holds(run.values) for r in imposed)]
                other._alive = list(dict.fromkeys((*self._alive, *imposed)))
                other._demanded, other._refusals = {*self._demanded, *imposed}, [*self._refusals]
                yield other

    def runs_holding(self, held: Collection[str]) -> list[Run]:
        return [run for run in self.runs if all(run.values[n] == self.defaults[n] for n in held)]

    def run(self, point: Point, *, learn: bool = True) -> Run | None:
        """`None` if it is refused. Without `learn`, that says nothing about the relations."""
        key = tuple(point[name] for name in self.defaults)
        if not all(relation.holds(point) for relation in self._imposed):
            return None
        if key not in self._tried:
            point = {name: point[name] for name in self.defaults}
            try:
                run = self._tried[key] = self._build(point)
                if run.has_empty_tensor() and not self.runs[0].has_empty_tensor():
                    raise SymcountError("a size is rounded down to nothing")
            except SymcountError:
                self._tried[key] = None
                if learn:
                    self._refusals.append({r for r in self._alive if not r.holds(point)})
            else:
                self.runs.append(run)
                self._alive = [relation for relation in self._alive if relation.holds(point)]
        return self._tried[key]

    def probe(self, held: Collection[str]) -> None:
        """Change each argument alone. Later probes go on from a model with fewer blocks."""
        base = self.runs[0]
        for name, value in self.defaults.items():
            if name in held:
                continue
            tries = (self.run({**base.values, name: new}) for new in _alternatives(value))
            if (run := next(filter(None, tries), None)) is None:
                self.fixed.add(name)
                continue
            old, new = ([op.sizes() for op in r.operations] for r in (base, run))
            if run.graph.inputs != base.graph.inputs:
                self.on_inputs.add(name)
            if old == new:
                self.inert.add(name)
            elif _costly(base) != _costly(run) or abs(len(old) - len(new)) > len(old) // 8:
                self.structural.add(name)
                if value > SMALL:
                    base = self.run({**base.values, name: SMALL}) or min(base, run, key=_costly)

    def _suspicions(self) -> dict[Relation, float]:
        suspicions = {r: 0.999 if r in self._demanded else _prior(r) for r in self._alive}
        for broken in sorted(
            ([r for r in self._alive if r in own] for own in self._refusals), key=len
        ):
            refusal = 1 - (1 - _LEAK) * math.prod(1 - suspicions[r] for r in broken)
            suspicions.update({r: min(suspicions[r] / refusal, 0.999) for r in broken})
        return suspicions

    def _test(self, relation: Relation, held: Collection[str]) -> None:
        """Break a suspect at accepted points, by small changes that break little else."""
        runs = self.runs_holding(held)
        points: list[Point] = []
        for run in sorted(runs, key=lambda run: len(run.operations))[:12]:
            for name in {relation.subject, *relation.others} - set(held):
                value, bound = run.values[name], relation.bound(run.values)
                near = [value + n for n in (1, 2, 4, 8, -1, -2)] + [2 * value, value // 2]
                if name == relation.subject:
                    near += (value + bound // 2, value + bound, bound - 1, bound - 2, 2 * bound)
                points += (
                    {**run.values, name: n} for n in near if n >= 1 and type(n) is type(value)
                )
        points = [point for point in points if not relation.holds(point) and self._is_modest(point)]
        suspicions = self._suspicions()
        self._random.shuffle(points)
        others = [(r, s) for r, s in suspicions.items() if s > 0.05 and r != relation]
        risks = [sum(s for r, s in others if not r.holds(point)) for point in points[:60]]
        order = sorted(range(len(risks)), key=risks.__getitem__)
        if any(self.run(points[n]) for n in order[:_REFUSALS]):
            return
        self._demanded.add(relation)
        # "4 divides a" may stand for "4 divides a·b". It then still helps to find points.
        others_too = self.defaults.keys() - {relation.subject, *relation.others, *held}
        for n in order[:1] if relation.kind == "multiple" and not relation.others else ():
            scaled = {
                name: relation.factor * points[n][name] for name in others_too - self.structural
            }
            if self._is_modest(point := points[n] | scaled) and self.run(point, learn=False):
                self._helpful.append(relation)

    def conditions(self, symbols: Mapping[str, Expr]) -> list[Condition]:
        """The relations that the constructor was found to demand."""
        demanded = (relation for relation in self._alive if relation in self._demanded)
        stated = (
            r.condition(symbols) for r in demanded if {r.subject, *r.others} <= symbols.keys()
        )
        return [condition for condition in stated if condition]

    def _draw(self, name: str, *, small: bool, deep: bool) -> Number:
        value, uniform = self.defaults[name], self._random.uniform
        if isinstance(value, Fraction):
            top = 2.2 if name in self.structural else math.log2(self._growth) * 0.75
            low = -0.5 if name in self.structural and not small else -2.0
            return Fraction(max(round(value * 2 ** uniform(low, top) * 64), 1), 64)
        if small and value <= 2 * SMALL:
            return self._random.choice((min(value, 1), 1, 1, 2, 2, 3))
        if name in self.structural:
            if deep:
                return self._random.randint(7, 14)
            is_rare = uniform(0, 1) < 0.12
            return self._random.randint(2, max(min(value, 64), 10) if is_rare else 6)
        if value <= SMALL:
            return self._random.randint(2, 11 if self._growth > 1 else max(value, 4))
        largest = 256 if name in self.on_inputs or self._growth < 16 else 2048
        high = max(min(self._growth, 2) * value, min(self._growth * value, largest))
        low = max(min(value / 4, 32), 2.0)
        return round(low * math.pow(high / low, uniform(-0.3, 0.3) if small else uniform(0, 1)))

    def candidate(
        self, kept: Collection[Relation], held: Collection[str], small: float = 0, deep: float = 0
    ) -> Point:
        """A random point that tries to meet the `kept` relations.

        `small` is the chance that an argument is very small, and `deep` that a count is large.
        """
        point = {name: self.defaults[name] for name in held}
        chance = self._random.random
        by_subject: dict[str, list[Relation]] = {}
        for relation in (*kept, *self._helpful):
            by_subject.setdefault(relation.subject, []).append(relation)
        for name in sorted(
            self.defaults.keys() - point.keys(), key=lambda n: (self.defaults[n], n)
        ):
            own = [r for r in by_subject.get(name, ()) if all(n in point for n in r.others)]
            steps = (r.bound(point) for r in own if r.kind in ("multiple", "halves"))
            step = math.lcm(*(math.ceil(bound) or 1 for bound in steps))
            least = max((r.bound(point) for r in own if r.kind == "≥"), default=0)
            doubles = any(r.kind == "doubled" for r in own)
            for attempt in range(6):
                value = self._draw(name, small=chance() < small, deep=chance() < deep)
                if doubles:
                    value = self.defaults[name] * 2 ** self._random.randint(0, 3) // 2 or 1
                if isinstance(value, int):
                    value += math.ceil(least) * (value < least and attempt > 1)
                    value = -(-value // step) * step
                    if step > 1 and value == step and attempt < 5 and not small:
                        value *= self._random.randint(1, 3)
                point[name] = value
                if all(relation.holds(point) for relation in own):
                    break
        return point

    def _is_modest(self, point: Point) -> bool:
        """Multiples of multiples can be too large to build."""
        for name, value in point.items():
            default = self.defaults[name]
            if value > (
                max(2 * default, 32) if name in self.structural else max(4 * default, 4096)
            ):
                return False
        return tuple(point[name] for name in self.defaults) not in self._tried

    def plausible(
        self, held: Collection[str], small: float = 0, deep: float = 0
    ) -> Iterator[Point]:
        """Points that meet the relations which are left, and so are likely to be accepted."""
        suspect = [r for r, suspicion in self._suspicions().items() if suspicion > 0.2]
        for _ in range(400):
            point = self.candidate(suspect, held, small, deep)
            if self._is_modest(point) and all(relation.holds(point) for relation in suspect):
                yield point

    def explore(self, held: Collection[str], wanted: int) -> None:
        """Add runs in which all but the `held` arguments vary, until the relations are settled."""
        found = 0
        for _ in range(5 * wanted):
            suspicions = self._suspicions()
            untested = [
                r for r in suspicions if suspicions[r] > _SUSPECT and r not in self._demanded
            ]
            if untested:
                self._test(max(untested, key=suspicions.__getitem__), held)
                continue
            best: tuple[float, Point, bool] | None = None
            for _ in range(12):
                caution = self._random.choice((0, 0, 0.3, 0.6, 0.9, 1))
                draw = self._random.random
                kept = [r for r, s in suspicions.items() if draw() < max(s * s, min(caution, 0.97))]
                if not self._is_modest(point := self.candidate(kept, held)):
                    continue
                broken = [s for relation, s in suspicions.items() if not relation.holds(point)]
                chance = math.prod(1 - suspicion for suspicion in broken)
                tests = bool(broken) and chance > 0.1
                score = chance * len(broken) ** 0.5 + chance / 4 + tests * (found >= wanted)
                if best is None or score > best[0]:
                    best = (score, point, tests)
            if found >= wanted and not (best and best[2]):
                return
            found += bool(best and self.run(best[1]))


def _costly(run: Run) -> tuple[int, list[str]]:
    operations = [op.node.op for op in run.operations if op.is_costly]
    return len(operations), operations
