"""Pictures, pages and notebook views of a model."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from symcount.api.core import Inputs, ModelCore
from symcount.api.metering import Names, beside_totals
from symcount.api.shown_ledger import ShownLedger
from symcount.dims import Dim, symbols_of
from symcount.errors import SymcountError
from symcount.graph.binding import Setting, Settings, as_size, symbol_named

if TYPE_CHECKING:
    from symcount.api import Model
    from symcount.api.shown_formulas import ShownFormulas
    from symcount.ledger.formulas import Formulas
    from symcount.render.plots.picture import Picture

Path = str | os.PathLike[str]
_FORMATS = ("png", "svg", "pdf")
AnyModel = TypeVar("AnyModel", bound=ModelCore)


def with_own_settings(models: Sequence[AnyModel]) -> list[AnyModel]:
    """Each model with just the settings that it has a symbol or an input for."""
    networks = [model.general() for model in models]
    symbols = [{*n.symbols, *(info.alias for info in n.symbols.values())} for n in networks]
    inputs = [{"", *network.graph.inputs} for network in networks]

    def kept(given: Mapping[str, Any], own: set[str], known: list[set[str]]) -> dict[str, Any]:
        others = set().union(*known) - own  # a name that no model has stays, and is refused
        return {name: value for name, value in given.items() if name not in others}

    changed = list(map(copy.copy, models))
    for model, own_symbols, own_inputs in zip(changed, symbols, inputs, strict=True):
        sizes, shapes = model.settings
        model.settings = Settings(
            kept(sizes, own_symbols, symbols), kept(shapes, own_inputs, inputs)
        )
    return changed


class Outputs(ModelCore):
    _ledger_class = ShownLedger

    def _formulas_class(self) -> type[Formulas]:
        from symcount.api.shown_formulas import ShownFormulas

        return ShownFormulas

    if TYPE_CHECKING:

        def count(
            self,
            sizes: Mapping[str, Setting] | None = None,
            /,
            *,
            inputs: Inputs | None = None,
            **named: Setting,
        ) -> ShownLedger: ...

    def formula(self, form: str = "exact", metrics: Names = (), **setup: Any) -> ShownFormulas:
        """Closed forms in every symbol that is not set: "exact", "smooth" or "leading".

        Further `metrics` join parameters and MACs; `setup` says how the model is run for them.
        """
        formulas = cast("ShownFormulas", super().formula(form))
        if asked := beside_totals(formulas.ledger, metrics, setup):
            meter, names = asked
            formulas.formulas |= {name: meter.formula(name, formulas) for name in names}
        return formulas

    def released(self) -> tuple[Self, Mapping[str, Dim]]:
        """This model with the sizes that were set to numbers open again, and all their values."""
        general = self.general()
        with self.naming_errors():
            sized = self._apply(general, fill=True)
        symbols = sized.network.symbols
        ties = {
            name: given
            for name, given in self.settings.sizes.items()
            if symbols_of(as_size(symbol_named(name, symbols), given, symbols))
        }
        is_declared = None not in self.network.graph.inputs.values()
        free = copy.copy(self)
        free.settings = Settings(ties, {} if is_declared else self.settings.inputs)
        return free, sized.values

    def plot(
        self, kind: str = "ledger", path: Path | None = None, *, force: bool = False, **options: Any
    ) -> Picture:
        """A matplotlib figure: "ledger", "scaling", "contours", "memory" or "roofline".

        With a `path` it is also written, as PNG, SVG or PDF. `options` are the command's flags.
        """
        from symcount.api.pictures import Illustrator, require_matplotlib
        from symcount.files import new_file, require_free

        require_matplotlib()
        suffix = os.fspath(path or "").rpartition(".")[2].lower()
        if path is not None:
            if suffix not in _FORMATS:
                raise SymcountError(f"{path}: a plot's name must end in .png, .svg or .pdf")
            require_free(path, force)
        picture = Illustrator(cast("Model", self)).draw(kind, **options)
        if path is not None:
            with new_file(path, force) as stream:
                stream.write(picture.encoded(suffix))
        return picture

    def report(self, path: Path | None = None, *, force: bool = False, plots: bool = True) -> str:
        """One page of HTML that needs no network. With a `path` it is also written."""
        from symcount.api.pictures import Illustrator
        from symcount.files import new_file, require_free
        from symcount.render.report.page import as_html

        if path is not None:
            if not os.fspath(path).lower().endswith((".html", ".htm")):
                raise SymcountError(f"{path}: a report's name must end in .html")
            require_free(path, force)
        illustrator = Illustrator(cast("Model", self))
        pictures, notes = illustrator.for_report() if plots else ({}, [])
        page = as_html(illustrator.space, pictures, notes)
        if path is not None:
            with new_file(path, force) as stream:
                stream.write(page.encode())
        return page

    def _repr_html_(self) -> str | None:
        try:
            return self.count()._repr_html_()
        except SymcountError:
            return None  # the plain name is shown, and `count` will say what is wrong
