"""For each kind of plot: the questions that it asks of a model, and who draws the answers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from symcount.errors import SymcountError
from symcount.ledger.formulas import Formulas
from symcount.ledger.rows import rows, typical
from symcount.metrics.footprint import Plan
from symcount.metrics.options import Setup
from symcount.planning.parameter_space import ParameterSpace, example_values
from symcount.render.plots.footnotes import at_sizes

if TYPE_CHECKING:
    from symcount.api.model import Model
    from symcount.render.plots.picture import Picture

_NO_MATPLOTLIB = (
    'plots need matplotlib: run `pip install matplotlib`, or `pip install ".[plot]"` in a clone'
)
_LARGEST_TOTAL = 10**27
_IN_REPORT = {
    "ledger": "Each layer's output, parameters and MACs",
    "scaling": "How the totals grow with each size",
    "contours": "Models of equal cost",
    "memory": "The memory that inference needs",
}


def require_matplotlib() -> None:
    if find_spec("matplotlib") is None:
        raise SymcountError(_NO_MATPLOTLIB)


def _names(vary: Sequence[str]) -> list[str]:
    return " ".join(vary).replace(",", " ").split()


class Illustrator:
    """A picture needs numbers, so a size that is open takes an example value, and says so."""

    def __init__(self, model: Model) -> None:
        ledger = model._analysis.ledger()
        self.examples = example_values(ledger)
        self.model = model.at(self.examples)
        self.analysis = self.model._analysis
        self.ledger = self.analysis.ledger() if self.examples else ledger
        self.footnote = at_sizes(self.ledger.symbols, self.examples)

    @cached_property
    def space(self) -> ParameterSpace:
        formulas = Formulas(self.analysis.unbound_ledger())
        return ParameterSpace(formulas, self.analysis.operating_point(), self.examples)

    def draw(self, kind: str, options: Mapping[str, object]) -> Picture:
        kinds: Mapping[str, tuple[Callable[..., Picture], Sequence[str]]] = {
            "ledger": (self._ledger, ["by"]),
            "scaling": (self._scaling, ["vary"]),
            "contours": (self._contours, ["vary"]),
            "memory": (self._memory, ["train", "device", "reserve", *Plan._fields, *Setup._fields]),
            "roofline": (self._roofline, ["device", "measure", "threads", "provider", "dtype"]),
        }
        drawer, known = kinds[kind]
        if unknown := [name.replace("_", "-") for name in options if name not in known]:
            raise SymcountError(f"the {kind} plot takes no --{unknown[0]}; drop it or add --kind")
        with self.analysis.naming_errors():
            if max(map(typical, self.ledger.totals)) > _LARGEST_TOTAL:
                raise SymcountError("the totals are too large to draw; lower the sizes")
            return drawer(**options)

    def for_report(self) -> tuple[dict[str, bytes], list[str]]:
        """The SVG of each plot by its description, and why any is missing."""
        pictures, notes = {}, []
        for kind, description in _IN_REPORT.items():
            try:
                require_matplotlib()
                pictures[description] = self.draw(kind, {}).encoded("svg")
            except SymcountError as error:
                reason = error.message.removeprefix(f"{self.ledger.network.name}: ")
                notes.append(f"A plot is left out: {reason}.")
        return pictures, list(dict.fromkeys(notes))

    def _ledger(self, by: str = "module") -> Picture:
        from symcount.render.plots.ledger import draw

        return draw(self.ledger, rows(self.ledger, by), self.footnote)

    def _scaling(self, vary: Sequence[str] = ()) -> Picture:
        from symcount.render.plots.growth import scaling

        return scaling(self.space, _names(vary))

    def _contours(self, vary: Sequence[str] = ()) -> Picture:
        from symcount.render.plots.growth import contours

        return contours(self.space, _names(vary))

    def _memory(self, **options: Any) -> Picture:
        from symcount.render.plots.memory import draw

        setup = [
            f"{name.replace('_', ' ')} {options[name]}"
            for name in (*Setup._fields, *Plan._fields)
            if name in options
        ]
        how = f" With {', '.join(setup)}." if setup else ""
        return draw(self.model.memory(**options)._data, self.footnote + how)

    def _roofline(
        self,
        device: str | None = None,
        measure: bool = False,
        dtype: str | None = None,
        **timing: Any,
    ) -> Picture:
        from symcount.metrics.registry import Meter
        from symcount.planning.devices import device_named
        from symcount.render.plots import roofline

        is_timed = bool(measure or timing or not device)
        built_as = "float32" if is_timed and self.ledger.network.dtype else None  # not a config's
        meter = Meter(self.ledger, Setup(dtype or built_as))
        roof = roofline.roof_of(device_named(device), meter) if device else None
        if roof and not is_timed:
            how = "Not measured: each layer is drawn at the roof's limit."
            return roofline.draw(
                self.ledger, roofline.at_best(meter, roof), roof, f"{how} {self.footnote}"
            )
        if dtype:
            raise SymcountError("layers are timed in the model's own type; drop --dtype")
        timed = self.model.time(profile=True, **timing)._data
        assert timed.profile is not None
        provider, threads, _, version = timed.conditions
        how = f"Measured in ONNX Runtime {version} ({provider}, threads: {threads})."
        return roofline.draw(
            self.ledger, roofline.measured(timed.profile), roof, f"{how} {self.footnote}"
        )
