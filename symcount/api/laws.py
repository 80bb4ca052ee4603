"""Questions about scaling, budgets and memory."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, Self

from symcount.api.core import ModelCore
from symcount.api.grids import grid_of, named_values
from symcount.api.metering import Names, as_list, meter_of, metrics_after
from symcount.api.outputs import with_own_settings
from symcount.dims.forms import INPUT_ROLES
from symcount.errors import SymcountError
from symcount.graph.binding import Setting, Settings, symbol_named
from symcount.ledger.ledger import Ledger, plain
from symcount.readers import read

if TYPE_CHECKING:
    from pathlib import Path

    from symcount.api.shown_results import ShownDifference, ShownLaw, ShownMemory, ShownSolved
    from symcount.dims import Dim
    from symcount.graph import Network
    from symcount.metrics.registry import Meter
    from symcount.planning.ranges import Axis, Values
    from symcount.planning.results import Optimum, Solved, Sweep

_OF_TRAINING = {"optimizer", "master_weights", "zero", "recompute", "dropout"}


def optimum_of(
    compute: str | float | None, fit: str | None, runs: str | Path | None
) -> Optimum | None:
    from symcount.planning.loss_law import compute_optimal

    if compute is not None:
        return compute_optimal(compute, fit=fit or "epoch", runs=runs)
    if fit or runs:
        raise SymcountError("--fit and --runs need a training budget; add --compute 1e21")
    return None


def _has_repeats(ledger: Ledger) -> bool:
    return any(layer.step.region for layer in ledger.layers)


def _left_out(solved: Solved, unknowns: Collection[str]) -> list[str]:
    symbols = solved.ledger.symbols if solved.ledger else {}
    open_ = [name for name, info in symbols.items() if info.value is None and name not in unknowns]
    if not open_:
        return []
    return [f"Totals that depend on {', '.join(open_)} are left out; add --set {open_[0]}=…"]


class Laws(ModelCore):
    """Each method takes further `metrics`, and the fields of `laws.setup.Setup` as keywords."""

    def meter(self, *, symbolic: bool = False, **setup: Any) -> Meter:
        """Every metric of this model, by name, also layer by layer."""
        return meter_of(self.symbolic_ledger() if symbolic else self.count(), setup)

    def metric(self, name: str, *, symbolic: bool = False, **setup: Any) -> Any:
        """One metric: an `int` at the model's sizes, or a SymPy expression in those not set."""
        with self.naming_errors():
            return plain(self.meter(symbolic=symbolic, **setup).size(name))

    def scale(
        self, metrics: Names = (), *, at: Mapping[str, Setting] | None = None, **setup: Any
    ) -> ShownLaw:
        """The scaling law in the symbols that are not set. `at` moves today's sizes."""
        from symcount.api.shown_results import ShownLaw
        from symcount.planning.scaling import law

        names = metrics_after(("params", "macs", "activations"), metrics, setup)
        with self.naming_errors():
            network = self._with_ties()
            today = self.at(at)._apply(network, fill=True).values
            meter = meter_of(self._ledger(self._apply(network, fill=False)), setup)
            return ShownLaw(*law(meter, names, today))

    def sweep(self, grid: Names | Mapping[str, Values], metrics: Names = (), **setup: Any) -> Sweep:
        """Metrics at every point of a grid: `{"d": range(64, 1025, 64), "S": "128:8192:x2"}`."""
        from symcount.planning.sweep import sweep

        names = metrics_after(("params", "macs"), metrics, setup)
        with self.naming_errors():
            meter, axes = self._over(grid_of(grid), setup)
            return sweep(meter, {name: axis for name, axis in axes.items() if axis}, names)

    def solve(
        self,
        unknowns: Names | Mapping[str, Values | None],
        targets: Names = (),
        *,
        compute: str | float | None = None,
        fit: str | None = None,
        runs: str | Path | None = None,
        top: int = 5,
        metrics: Names = (),
        **setup: Any,
    ) -> ShownSolved:
        """The architectures that meet the targets and come nearest to the first.

        With `compute`, in FLOPs, those nearest to the size that uses it best under the loss law
        of a published `fit`, or of the CSV file `runs`.
        """
        from symcount.api.shown_results import ShownSolved
        from symcount.planning.solve import solve

        names = metrics_after(("params", "macs"), metrics, setup)
        optimum = optimum_of(compute, fit, runs)
        with self.naming_errors():
            meter, axes = self._over(named_values(unknowns), setup)
            solved = solve(meter, axes, as_list(targets), optimum, names, top)
        notes = [*self._widths_kept(axes), *_left_out(solved, axes), *solved.notes]
        roles = {info.role for info in self.general().symbols.values()}
        if optimum and not runs and "resolution" in roles:
            notes.append("That loss law is for language models; --runs fits one to your own runs.")
        return ShownSolved(*solved)._replace(notes=notes)

    def memory(
        self,
        device: str | None = None,
        *,
        train: bool | None = None,
        reserve: str | int | None = None,
        **options: Any,
    ) -> ShownMemory:
        """The bytes on one device. The fields of `laws.footprint.Plan` are keywords too.

        Unless `train` says otherwise, any option of training implies it.
        """
        from symcount.api.shown_results import ShownMemory
        from symcount.metrics.footprint import Plan
        from symcount.planning.memory import GROWING, memory

        if train is None:
            train = not _OF_TRAINING.isdisjoint(options)
        plan = Plan(**{name: options.pop(name) for name in Plan._fields if name in options})
        setup = {**options, "attention": options.get("attention") or "fused"}
        with self.naming_errors():
            network = self._with_ties()
            sized = self._apply(network, fill=True)
            growing = [name for name, info in network.symbols.items() if info.role in GROWING]
            meter = self._open_in(growing, network, sized.values, setup)
            of_inputs = (name for name, info in network.symbols.items() if info.role in INPUT_ROLES)
            sizes = {name: sized.values[name] for name in of_inputs if name in sized.values}
            return ShownMemory(*memory(meter, sizes, plan.checked(), train, device, reserve))

    def diff(self, other: Any, metrics: Names = (), **setup: Any) -> ShownDifference:
        """What changes from this model to the other: a `Model`, or anything that `load` takes."""
        from symcount.api.shown_results import ShownDifference
        from symcount.planning.diff import difference

        names = metrics_after(("params", "weights", "macs"), metrics, setup)
        if not isinstance(other, ModelCore):
            other = type(self)(read(other), other)
        before, after = with_own_settings([self, other])
        models = before._fed_like(after), after._fed_like(before)
        ledgers: list[Ledger] = [model.count() for model in models]
        if len(set(map(_has_repeats, ledgers))) > 1:  # a block cannot be paired with a whole stage
            ledgers = [model._lifted_count() for model in models]
        found = difference(
            (meter_of(ledgers[0], setup), meter_of(ledgers[1], setup)),
            (before.meter(symbolic=True, **setup), after.meter(symbolic=True, **setup)),
            names,
        )
        return ShownDifference(*found)

    def _fed_like(self, other: Self) -> Self:
        """With the other's value for each input size that is open here, so that totals compare."""
        own, theirs = self.count().symbols, other.count().symbols
        shared = {
            name: theirs[name].value
            for name, info in own.items()
            if info.role in INPUT_ROLES and info.value is None and name in theirs
        }
        return self.at({name: value for name, value in shared.items() if isinstance(value, int)})

    def _lifted_count(self) -> Ledger:
        """The same totals as `count`, with an export's like blocks as one repeat."""
        with self.naming_errors():
            return self._ledger(self._apply(self.general(), fill=True))

    def _with(self, settings: Settings) -> Self:
        changed = copy.copy(self)
        changed.settings = settings
        return changed

    def _widths_kept(self, unknowns: Collection[str]) -> list[str]:
        """A width that does not follow the one solved for can make a lopsided model."""
        widths = {n: s for n, s in self.general().symbols.items() if s.role == "width"}
        kept = [
            f"{name} = {info.value}"
            for name, info in widths.items()
            if isinstance(info.value, int) and name not in {*unknowns, *self.settings.sizes}
        ]
        if not kept or widths.keys().isdisjoint(unknowns):
            return []
        return [f"Other widths stay as they are: {', '.join(kept)}. Tie one with --set, as f=4*d."]

    def _open_in(
        self,
        names: Collection[str],
        network: Network,
        today: Mapping[str, Dim],
        setup: Mapping[str, Any],
    ) -> Meter:
        from symcount.planning.operating_point import leaving_open

        network, settings = leaving_open(network, self.settings, today, names)
        model = self._with(settings)
        return meter_of(model._ledger(model._apply(network, fill=False)), setup)

    def _over(
        self, given: Mapping[str, Values | None], setup: Mapping[str, Any]
    ) -> tuple[Meter, dict[str, Axis | None]]:
        """A meter that is symbolic in these symbols alone, and the values given for each."""
        from symcount.planning.ranges import read_axis

        network = self._with_ties()
        values = {symbol_named(name, network.symbols): own for name, own in given.items()}
        if both := [name for name in values if name in self.settings.sizes]:
            raise SymcountError(f"{both[0]} is to vary, but is also set; drop --set {both[0]}=…")
        today = self._apply(network, fill=True).values
        axes = {
            name: None if own is None else read_axis(name, own, network.symbols)
            for name, own in values.items()
        }
        return self._open_in(axes, network, today, setup), axes
