"""Questions about scaling, budgets and memory."""

from __future__ import annotations

import copy
import re
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from symcount.analysis.ledger import plain
from symcount.analysis.settings import Setting, Settings, symbol_named
from symcount.dims.forms import INPUT_ROLES
from symcount.errors import SymcountError
from symcount.model.core import ModelCore
from symcount.model.outputs import with_own_settings

if TYPE_CHECKING:
    from symcount.dims import Dim
    from symcount.graph import Network
    from symcount.laws.axes import Axis, Values
    from symcount.laws.metrics import Meter
    from symcount.laws.results import Difference, Law, Memory, Optimum, Solved, Sweep

Names = str | Sequence[str]


def _meter(ledger: Any, setup: Mapping[str, Any]) -> Meter:
    from symcount.laws.metrics import Meter
    from symcount.laws.setup import Setup

    return Meter(ledger, Setup.of(setup))


def _metrics(usual: Sequence[str], further: Names, setup: Mapping[str, Any]) -> list[str]:
    from symcount.laws.metrics import metric_names

    of_papers = ("flops", "training_flops") if setup.get("convention") else ()
    return metric_names(*usual, *of_papers, *([further] if isinstance(further, str) else further))


def _named_values(given: Names | Mapping[str, Values | None]) -> dict[str, Values | None]:
    """From "d,L", or "d=256:1024:64,L=2,4,8"."""
    if isinstance(given, Mapping):
        return dict(given)
    text = given if isinstance(given, str) else ",".join(given)
    entries = (entry.partition("=") for entry in re.split(r"[,\s]\s*(?=[A-Za-z_])", text))
    return {name.strip(" ,"): values if equals else None for name, equals, values in entries}


class Laws(ModelCore):
    """Each method takes further `metrics`, and the fields of `laws.setup.Setup` as keywords."""

    def meter(self, *, symbolic: bool = False, **setup: Any) -> Meter:
        """Every metric of this model, by name, also layer by layer."""
        return _meter(self.symbolic_ledger() if symbolic else self.count(), setup)

    def metric(self, name: str, *, symbolic: bool = False, **setup: Any) -> Any:
        """One metric: an `int` at the model's sizes, or a SymPy expression in those not set."""
        with self.naming_errors():
            return plain(self.meter(symbolic=symbolic, **setup).size(name))

    def scale(
        self, metrics: Names = (), *, at: Mapping[str, Setting] | None = None, **setup: Any
    ) -> Law:
        """The scaling law in the symbols that are not set. `at` moves today's sizes."""
        from symcount.laws.scaling import law

        names = _metrics(("params", "macs", "activations"), metrics, setup)
        with self.naming_errors():
            network = self._with_ties()
            today = self.at(at)._apply(network, fill=True).values
            return law(_meter(self._ledger(self._apply(network, fill=False)), setup), names, today)

    def sweep(self, grid: Names | Mapping[str, Values], metrics: Names = (), **setup: Any) -> Sweep:
        """Metrics at every point of a grid: `{"d": range(64, 1025, 64), "S": "128:8192:x2"}`."""
        from symcount.laws.sweep import sweep

        names = _metrics(("params", "macs"), metrics, setup)
        with self.naming_errors():
            meter, axes = self._over(_named_values(grid), setup)
            if bare := [name for name, axis in axes.items() if axis is None]:
                raise SymcountError(f"give {bare[0]} its values, as in {bare[0]}=64:1024:64")
            return sweep(meter, {name: axis for name, axis in axes.items() if axis}, names)

    def solve(
        self,
        unknowns: Names | Mapping[str, Values | None],
        targets: Names = (),
        *,
        optimum: Optimum | None = None,
        top: int = 5,
        metrics: Names = (),
        **setup: Any,
    ) -> Solved:
        """The architectures that meet the targets and come nearest to the first.

        With an `optimum` from `laws.optimum.compute_optimal`, those nearest to its size.
        """
        from symcount.laws.budgets import solve

        names = _metrics(("params", "macs"), metrics, setup)
        with self.naming_errors():
            meter, axes = self._over(_named_values(unknowns), setup)
            texts = [targets] if isinstance(targets, str) else targets
            solved = solve(meter, axes, texts, optimum, names, top)
        return solved._replace(notes=[*self._widths_kept(axes), *solved.notes])

    def memory(
        self,
        device: str | None = None,
        *,
        train: bool = False,
        reserve: str | int | None = None,
        **options: Any,
    ) -> Memory:
        """The bytes on one device. The fields of `laws.footprint.Plan` are keywords too."""
        from symcount.laws.capacity import GROWING, memory
        from symcount.laws.footprint import Plan

        plan = Plan(**{name: options.pop(name) for name in Plan._fields if name in options})
        setup = {**options, "attention": options.get("attention") or "fused"}
        with self.naming_errors():
            network = self._with_ties()
            sized = self._apply(network, fill=True)
            growing = [name for name, info in network.symbols.items() if info.role in GROWING]
            meter = self._open_in(growing, network, sized.values, setup)
            of_inputs = (name for name, info in network.symbols.items() if info.role in INPUT_ROLES)
            sizes = {name: sized.values[name] for name in of_inputs if name in sized.values}
            return memory(meter, sizes, plan.checked(), train, device, reserve)

    def diff(self, other: Self, metrics: Names = (), **setup: Any) -> Difference:
        """What changes from this model to the other."""
        from symcount.laws.differences import difference

        names = _metrics(("params", "weights", "macs"), metrics, setup)
        before, after = with_own_settings([self, other])
        return difference(
            (before.meter(**setup), after.meter(**setup)),
            (before.meter(symbolic=True, **setup), after.meter(symbolic=True, **setup)),
            names,
        )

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
        from symcount.laws.today import leaving_open

        network, settings = leaving_open(network, self.settings, today, names)
        model = self._with(settings)
        return _meter(model._ledger(model._apply(network, fill=False)), setup)

    def _over(
        self, given: Mapping[str, Values | None], setup: Mapping[str, Any]
    ) -> tuple[Meter, dict[str, Axis | None]]:
        """A meter that is symbolic in these symbols alone, and the values given for each."""
        from symcount.laws.axes import read_axis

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
