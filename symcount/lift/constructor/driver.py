"""Fitting as many of the arguments as still give the constructor's own totals at new points."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from symcount.dims import Condition, Dim, symbol, symbols_of
from symcount.dims.evaluator import Evaluator
from symcount.dims.expr import Call, Number, atoms_of
from symcount.errors import SymcountError
from symcount.graph import Network
from symcount.infer.interpreter import trace
from symcount.ledger.ledger import Ledger, Overrides
from symcount.lift.constructor.alignment import Aligner
from symcount.lift.constructor.emission import NoClosedFormError
from symcount.lift.constructor.points import Points
from symcount.lift.constructor.runs import Run
from symcount.lift.constructor.sampling import Point, Sampler
from symcount.lift.constructor.symbols import symbols_of_arguments
from symcount.readers.constructor import Constructor

_FAR = (19, 18, 16, 12)  # for a count, well past the values that it is fitted at
_MOST_REFITS = 5
_FEWEST_VALUES = 3  # of an argument that becomes a symbol
_PATIENCE = 45  # seconds of CPU time, after which arguments that were held are not tried again
_OPEN_SIZES = {"batch": 2, "resolution": 64, "sequence": 16}  # for an axis that has no value


class Fit(NamedTuple):
    ledger: Ledger
    approximate: list[str]
    conditions: list[Condition]
    fitted: int = 0
    checked: int = 0


def _roundings(size: Dim) -> Iterator[Dim]:
    """All that is rounded in a size."""
    for atom in atoms_of(size):
        if isinstance(atom, Call):
            if atom.function in ("floor", "ceiling"):
                yield atom.args[0]
            for arg in atom.args:
                yield from _roundings(arg)


def _usual(runs: Sequence[Run]) -> list[Run]:
    """Without those in which a library took a rare path. The checks still hold them to the fit."""
    kinds = [frozenset(op.node.op for op in run.operations if op.is_costly) for run in runs]
    usual = max(kinds, key=kinds.count)
    return [run for run, own in zip(runs, kinds, strict=True) if own == usual]


class Fitter:
    def __init__(self, sampler: Sampler, held: Collection[str]) -> None:
        self.sampler = sampler
        self.held = held
        self.symbols = {
            name: symbol(name, least=int(value != 0), whole=isinstance(value, int))
            for name, value in sampler.defaults.items()
            if name not in held
        }
        self._structural = sampler.structural - set(held)

    def _runs(self) -> list[Run]:
        defaults = self.sampler.defaults
        return [r for r in self.sampler.runs if all(r.values[n] == defaults[n] for n in self.held)]

    def _at_edge(self, run: Run) -> list[str]:
        """The counts that are so low in this run that a network often has another form."""
        return [n for n in self._structural if isinstance(run.values[n], int) and run.values[n] < 2]

    def _fit(self, runs: Sequence[Run]) -> Fit:
        ordered = sorted(runs, key=lambda run: -len({op.node.scope for op in run.operations}))
        graph, approximate = Aligner(ordered, self.symbols).graph()
        network = runs[0].network._replace(graph=graph, is_export=False, notes=(), conditions=())
        try:
            return Fit(Ledger(network, trace(graph)), approximate, [], len(runs))
        except SymcountError as error:
            raise NoClosedFormError(str(error), self._structural) from error

    def _wrong(self, fit: Fit, runs: Sequence[Run]) -> list[Run]:
        totals = (fit.ledger.totals.params, fit.ledger.totals.macs)
        evaluate = Evaluator(totals, sorted(symbols_of(*totals)))
        return [run for run in runs if tuple(evaluate(run.values)) != run.totals]

    def _test_points(self, fit: Fit) -> Iterator[Point]:
        """Random ones, small ones, and those nearest to each rounding's steps from both sides."""
        sampler, totals = self.sampler, fit.ledger.totals
        if rounded := dict.fromkeys((*_roundings(totals.params), *_roundings(totals.macs))):
            candidates = list(islice(sampler.plausible(self.held), 200))
            for size in islice(rounded, 4 * bool(candidates)):
                parts = (Points(candidates).of(size) + 1e-9) % 1
                above = np.where(parts < 1e-6, 2, parts)
                yield from (candidates[n] for n in {parts.argmin(), above.argmin(), parts.argmax()})

    def _check(self, fit: Fit) -> int:
        """Build at new points, and return how many were accepted."""
        sampler, before = self.sampler, len(self.sampler.runs)
        for point in self._test_points(fit):
            sampler.run(point)
        for small in (0, 0.5, 1):
            tries = (
                sampler.run(point) for point in islice(sampler.plausible(self.held, small), 12)
            )
            list(islice(filter(None, tries), 3 if small < 1 else 2))
        inside = min(self._runs(), key=lambda run: (len(self._at_edge(run)), len(run.operations)))
        for name in sorted(self._structural):
            if not any(self._at_edge(run) == [name] for run in self._runs()):
                sampler.run({**inside.values, name: 1})
            farthest = max(run.values[name] for run in self._runs())
            if isinstance(inside.values[name], int) and farthest < _FAR[-1]:
                next(filter(None, (sampler.run({**inside.values, name: n}) for n in _FAR)), None)
        return len(sampler.runs) - before

    def fit(self) -> Fit:
        if not self.symbols:
            return self._fit(self._runs())
        self.sampler.explore(self.held, 14 + len(self.symbols))
        runs = self._runs()
        for name in self.symbols:
            if len({run.values[name] for run in runs}) < _FEWEST_VALUES:
                raise NoClosedFormError(f"too few values of {name} are accepted", [name])
        inner = [run for run in runs if not self._at_edge(run)] or runs
        try:
            fit = self._fit(inner)
        except NoClosedFormError:
            if len(usual := _usual(inner)) == len(inner):
                raise
            fit = self._fit(usual)
        for _ in range(_MOST_REFITS):
            checked = self._check(fit) if all(map(self._at_edge, self._wrong(fit, runs))) else 0
            runs = self._runs()
            wrong = self._wrong(fit, runs)
            if all(map(self._at_edge, wrong)):
                return self._with_edges(fit._replace(checked=checked), runs, wrong)
            inner = [run for run in runs if not self._at_edge(run)]
            if len(inner) == fit.fitted:
                break
            fit = self._fit(inner)
        raise NoClosedFormError("the totals differ from the constructor's")

    def _with_edges(self, fit: Fit, runs: Sequence[Run], wrong: Sequence[Run]) -> Fit:
        """If the fit is wrong at a count of 1, fit those runs too, or else state the limit."""
        if not wrong:
            return fit
        try:
            wider = self._fit(runs)
            if not self._wrong(wider, runs):
                checked = self._check(wider)
                if not self._wrong(wider, self._runs()):
                    return wider._replace(checked=checked)
        except NoClosedFormError:
            pass
        limited: set[str] = set()
        for names in sorted(map(self._at_edge, wrong), key=len):
            limited.update(names if limited.isdisjoint(names) else ())
        if low := [name for name in limited if self.sampler.defaults[name] < 2]:
            raise NoClosedFormError("the network has another form at its own size", low)
        return fit._replace(
            conditions=[Condition(self.symbols[n], "≥", 2) for n in sorted(limited)]
        )


def _widest_fit(sampler: Sampler, held: set[str]) -> tuple[Fitter, Fit]:
    """Hold the suspects of each failure until the rest fits. Then release each that can be."""
    start, arguments = time.process_time(), set(sampler.defaults)
    suspects: list[str] = []
    while True:
        fitter = Fitter(sampler, held.union(suspects))
        try:
            best = fitter, fitter.fit()
            break
        except NoClosedFormError as error:
            rest = set(fitter.symbols)
            if not rest:
                raise SymcountError(str(error)) from error
            groups = (error.suspects, sampler.structural, arguments - sampler.on_inputs, arguments)
            suspects += sorted(next(filter(None, (rest & group for group in groups))))
    for name in sorted(suspects, key=lambda name: name in sampler.structural):
        if len(suspects) > 1 and time.process_time() - start < _PATIENCE:
            fitter = Fitter(sampler, set(best[0].held) - {name})
            try:
                best = fitter, fitter.fit()
            except NoClosedFormError:
                continue
    return best


def _listed(names: Collection[str], values: Mapping[str, Number]) -> str:
    shown = (v if isinstance(v := values[name], int) else float(v) for name in names)
    return ", ".join(f"{name} = {value}" for name, value in zip(names, shown, strict=True))


def _assumptions(fitter: Fitter, fit: Fit, arguments: Collection[str]) -> Iterator[str]:
    sampler = fitter.sampler
    if fitter.symbols:
        yield (
            f"Fitted to the constructor at {fit.fitted} points. Parameters and MACs were "
            f"checked against it at {fit.checked} more."
        )
    held = [name for name in sampler.defaults if name in fitter.held and name in arguments]
    reasons = {
        "No size was seen to depend on": [name for name in held if name in sampler.inert],
        "Kept as numbers, since the constructor refused nearby values:": [
            name for name in held if name in sampler.fixed
        ],
        "Kept as numbers, since no closed form was found in them:": [
            name for name in held if name not in sampler.fixed | sampler.inert
        ],
    }
    for reason, names in reasons.items():
        if names:
            yield f"{reason} {_listed(names, sampler.defaults)}."
    if fit.approximate:
        yield (
            f"Some operations without parameters or MACs, as in {fit.approximate[0] or 'forward'}, "
            "have no closed form. Formulas for other metrics are approximate."
        )


def fit_constructor(
    constructor: Constructor,
    held: Mapping[str, Number],
    overrides: Overrides,
    progress: Callable[[str], None],
) -> Network:
    """The network in the constructor's arguments but the `held`, and in the axes of its inputs."""
    first, arguments = constructor.build(held), constructor.arguments
    axes = {name: info for name, info in first.symbols.items() if name not in arguments}
    values: Point = dict(arguments)
    for name, info in axes.items():
        values[name] = info.value if isinstance(info.value, int) else _OPEN_SIZES.get(info.role, 1)
    values |= held
    builds = count(1)

    def build(point: Point) -> Run:
        progress(f"{constructor.name}: build {next(builds)}")
        is_set = (n for n in point if n not in axes or point[n] != axes[n].value)
        return Run(point, constructor.build({name: point[name] for name in is_set}), overrides)

    for name, value in arguments.items():
        if isinstance(value, int) and name not in held and constructor.may_be_fractional(name):
            with suppress(SymcountError):
                build(values | {name: value + Fraction(1, 2)})
                values[name] = Fraction(value)
    try:
        sampler = Sampler(build, build(values), is_free=constructor.is_weightless)
        sampler.probe(held)
        idle = {name for name in sampler.inert if not isinstance(values[name], int)}
        idle |= set() if constructor.keeps_unused_arguments else sampler.inert
        sampler.inert = idle
        fitter, fit = _widest_fit(sampler, sampler.fixed | idle | set(held))
    except SymcountError as error:
        said = f"Kept as numbers, since {error}: {_listed(constructor.arguments, values)}."
        own = {n: s for n, s in first.symbols.items() if n not in constructor.arguments}
        return first._replace(symbols=own, is_export=False, assumptions=(said,))
    ledger = fit.ledger
    symbols = symbols_of_arguments(
        ledger.trace, {n: values[n] for n in fitter.symbols}, ledger.totals.params
    )
    symbols |= {name: info for name, info in axes.items() if name in symbols}
    return ledger.network._replace(
        symbols=symbols,
        conditions=(*sampler.conditions(fitter.symbols), *fit.conditions),
        assumptions=tuple(_assumptions(fitter, fit, constructor.arguments)),
    )
