"""A loaded model with the sizes chosen for it, and the two questions that all others build on."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

from symcount.errors import SizeError, SymcountError, UnknownNameError, unknown_name
from symcount.graph import Network, SymbolInfo
from symcount.graph.binding import (
    Setting,
    Settings,
    ShapeSetting,
    Sized,
    StaticAxisError,
    apply,
    input_shapes,
)
from symcount.graph.symbol_aliases import with_new_symbols
from symcount.infer.interpreter import trace
from symcount.ledger.ledger import Ledger, Overrides
from symcount.lift.options import LiftOptions

if TYPE_CHECKING:
    from symcount.ledger.formulas import Formulas

Inputs = Mapping[str, ShapeSetting] | ShapeSetting  # a lone input needs no name


def _patterns(given: str | Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


class ModelCore:
    """Immutable: `at`, `freeze` and `reclassify` return a changed copy."""

    _ledger_class: type[Ledger] = Ledger

    def __init__(self, network: Network, source: object = None) -> None:
        self.network = network  # as it was read
        self.source = source  # what `load` was given
        self.settings = Settings({}, {})
        self.overrides = Overrides()
        self.lift_options = LiftOptions()
        self._lifts: dict[Hashable, Network] = {}  # shared by the copies of this model

    def __repr__(self) -> str:
        return f"<symcount.Model {self.network.name!r}>"

    def at(
        self,
        sizes: Mapping[str, Setting] | None = None,
        /,
        *,
        inputs: Inputs | None = None,
        **named: Setting,
    ) -> Self:
        """This model with symbols set, to numbers or to expressions, and inputs sized."""
        if inputs is not None and not isinstance(inputs, Mapping):
            inputs = {"": inputs}
        chains = {**(sizes or {}), **named}.items()  # H=W=r sets both H and W
        given = {name.strip(): value for names, value in chains for name in names.split("=")}
        changed = copy.copy(self)
        changed.settings = Settings(
            {**self.settings.sizes, **given},
            {**self.settings.inputs, **(inputs or {})},
        )
        return changed

    def freeze(self, *patterns: str | Sequence[str]) -> Self:
        """This model with the layers that match frozen."""
        changed = copy.copy(self)
        more = (pattern for given in patterns for pattern in _patterns(given))
        changed.overrides = self.overrides._replace(freeze=(*self.overrides.freeze, *more))
        return changed

    def reclassify(
        self, *, parameters: str | Sequence[str] = (), constants: str | Sequence[str] = ()
    ) -> Self:
        """This model with the stored tensors that match counted as parameters, or not."""
        changed = copy.copy(self)
        changed.overrides = self.overrides._replace(
            parameters=(*self.overrides.parameters, *_patterns(parameters)),
            constants=(*self.overrides.constants, *_patterns(constants)),
        )
        return changed

    def lifting(self, **options: Any) -> Self:
        """This model with lifting's assumptions overruled: see `LiftOptions` for the keywords."""
        for name, value in options.items():
            if name not in LiftOptions._fields:
                raise unknown_name("lifting option", name, LiftOptions._fields)
            if isinstance(LiftOptions._field_defaults[name], tuple):
                options[name] = _patterns(value)
        changed = copy.copy(self)
        changed.lift_options = self.lift_options._replace(**options)
        return changed

    def count(
        self,
        sizes: Mapping[str, Setting] | None = None,
        /,
        *,
        inputs: Inputs | None = None,
        **named: Setting,
    ) -> Ledger:
        """The ledger. Symbols that are not set take their own value, and an open batch is 1."""
        model = self.at(sizes, inputs=inputs, **named)
        with model.naming_errors():
            return model._ledger(model.sized())

    def formula(self, form: str = "exact") -> Formulas:
        """Closed forms in every symbol that is not set: "exact", "smooth" or "leading"."""
        return self._formulas_class()(self.symbolic_ledger(), form)

    def _formulas_class(self) -> type[Formulas]:
        from symcount.ledger.formulas import Formulas

        return Formulas

    def symbolic_ledger(self) -> Ledger:
        """The ledger with only what the user set put in."""
        with self.naming_errors():
            return self._ledger(self._apply(self._with_ties(), fill=False))

    def _with_ties(self) -> Network:
        """The general network, and any new symbol that the user has tied others to."""
        return with_new_symbols(self.general(), self.settings.sizes)

    def general(self) -> Network:
        """The network with all the symbols that it can have."""
        if not self.network.is_export:
            return self.network
        from symcount.lift.driver import lift

        declared = self.network.graph.inputs
        shapes = input_shapes(self.network, self.settings.inputs)
        undeclared = {name: shape for name, shape in shapes.items() if declared[name] is None}
        key = (self.lift_options, self.overrides, *undeclared.items())
        if key not in self._lifts:
            with self.naming_errors():
                network = apply(self.network, Settings({}, undeclared), fill=False).network
                plain = Ledger(network, trace(network.graph), self.overrides)
                self._lifts[key] = lift(plain, self.lift_options)
        return self._lifts[key]

    def sized(self) -> Sized:
        """The network that `count` counts: as it was read, unless the sizes ask for another."""
        try:
            return self._apply(self.network, fill=True)
        except (UnknownNameError, StaticAxisError):
            if not self.network.is_export:
                raise
        general = self.general()
        sized = self._apply(general, fill=True)
        changes = [
            f"{name} {info.value} → {sized.values[name]}"
            for name, info in general.symbols.items()
            if info.value is not None and info.value != sized.values[name]
        ]
        note = f"Resized from the export: {', '.join(changes)}. `formula` lists what that assumes."
        return sized._replace(notes=[note, *sized.notes]) if changes else sized

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Put the model's name in front of any error that lacks it."""
        try:
            yield
        except SymcountError as error:
            if str(error).startswith(f"{self.network.name}: "):
                raise
            raise error.at(self.network.name) from error.__cause__

    def _apply(self, network: Network, *, fill: bool) -> Sized:
        known = {*network.symbols, *(info.alias for info in network.symbols.values())}
        if not known.issuperset(self.settings.sizes):
            network = self._with_data_sizes(network)
        return apply(
            network, self.settings, fill=fill, keep_derived=self.lift_options.separate_widths
        )

    def _with_data_sizes(self, network: Network) -> Network:
        """The network with a symbol for each size that depends on data, found by a trial walk."""
        trial = apply(network, self.settings._replace(sizes={}), fill=True).network
        found = Ledger(trial, trace(trial.graph)).symbols
        extra: dict[str, SymbolInfo] = {n: s for n, s in found.items() if n not in network.symbols}
        return network._replace(symbols={**network.symbols, **extra})

    def _ledger(self, sized: Sized) -> Ledger:
        try:
            walked = trace(sized.network.graph, sized.values)
        except SizeError as error:
            raise SizeError(f"{error}{self._advice(sized)}") from None
        is_lifted = self.network.is_export and not sized.network.is_export
        overrides = Overrides() if is_lifted else self.overrides  # lifting has applied them
        return self._ledger_class(sized.network, walked, overrides, sized.notes)

    def _advice(self, sized: Sized) -> str:
        """The conditions that these sizes break, which tell how to mend them."""
        try:
            general = apply(self.general(), Settings({}, {}), fill=False).network
            conditions = Ledger(general, trace(general.graph)).conditions
        except SymcountError:
            return ""
        broken = list(map(str, conditions.broken(sized.values)))
        return f"; this model needs {' and '.join(broken)}" if broken else ""
