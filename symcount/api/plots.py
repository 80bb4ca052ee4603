"""What each kind of plot, and the report, asks of a model."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from symcount.analysis import Analysis
from symcount.api import options as groups
from symcount.api.grids import named_values
from symcount.api.keywords import pick
from symcount.api.options import options_of
from symcount.api.results import Options, meter_of
from symcount.dims import symbols_of
from symcount.errors import SymcountError
from symcount.ledger.ledger import Ledger
from symcount.ledger.rows import rows, typical
from symcount.metrics.registry import Meter, metric_names
from symcount.planning.operating_point import definitions
from symcount.planning.parameter_space import GROWING, ParameterSpace, example_values
from symcount.planning.quantities import quantity
from symcount.render import text

if TYPE_CHECKING:
    from symcount.planning.results import Memory
    from symcount.render.plots.growth import Varied
    from symcount.render.plots.picture import Canvas
    from symcount.runtime.results import Timing

_LARGEST_TOTAL = 10**27
_MOST_LISTED = 12  # sizes in a caption
_RUN = [*options_of(groups.RunOptions)]
_TAKES = {
    "ledger": ["by", "metrics"],
    "scaling": ["vary", "metrics", "axes", "names", *_RUN],
    "contours": ["vary", "metrics", *_RUN],
    "memory": ["names", *options_of(groups.DeviceOptions, groups.TrainingOptions), *_RUN],
    "roofline": ["device", "measure", "threads", "provider", "dtype"],
}


class AtNumbers:
    """A picture needs numbers, so a size that is open takes an example value, and says so."""

    def __init__(self, model: Analysis) -> None:
        ledger = model.ledger()
        self.examples = example_values(ledger)
        self.model = model.at(self.examples)
        self.ledger = self.model.ledger() if self.examples else ledger
        if max(map(typical, self.ledger.totals)) > _LARGEST_TOTAL:
            raise SymcountError(
                f"{ledger.network.name}: the totals are too large to draw; lower the sizes"
            )

    def sizes(self, of_inputs: bool = False) -> str:
        """For a caption."""
        symbols = self.ledger.symbols
        is_short = of_inputs or len(symbols) > _MOST_LISTED
        unsaid = ("fixed", "width", "depth") if is_short else ("fixed",)
        values = ", ".join(
            f"{own} = {text.size_value(info.value)}"
            for own, info in symbols.items()
            if info.value is not None and info.role not in unsaid
        )
        open_ = f" (the model leaves {text.listed(list(self.examples))} open)"
        return values and f"At {values}{open_ if self.examples else ''}."

    @cached_property
    def unbound(self) -> Ledger:
        return self.model.unbound_ledger()

    @property
    def has_names(self) -> bool:
        """Whether `formula` writes a width by its own name, though it follows another."""
        return any(info.follows is not None for info in self.model.lifted().symbols.values())

    @cached_property
    def with_followers(self) -> Ledger:
        """Symbolic also in those of a spec's symbols that follow others, as f = 4·d does."""
        network = self.model.network
        if network.is_export or network.symbols.keys() <= self.unbound.symbols.keys():
            return self.unbound
        apart = self.model.at({})
        apart.lift_options = apart.lift_options._replace(separate_widths=True)
        return apart.unbound_ledger()

    def space(self, meter: Meter, metrics: Sequence[str]) -> ParameterSpace:
        with self.model.naming_errors():
            sizes = {name: meter.size(name) for name in metrics}
        point = self.model.operating_point()
        defined = definitions(self.model.with_new_symbols(), self.model.settings, point)
        return ParameterSpace(meter.ledger, point, self.examples, sizes, defined)


def _sizes(models: Mapping[str, AtNumbers]) -> list[str]:
    """For a caption: once if the models have the same."""
    sizes = {name: model.sizes(of_inputs=len(models) > 1) for name, model in models.items()}
    if len(set(sizes.values())) == 1:
        return list(sizes.values())[:1]
    return [f"{name} is at{own.removeprefix('At')}" for name, own in sizes.items() if own]


def report_of(model: Analysis, charts: bool) -> str:
    from symcount.render.report.page import Report

    bound = AtNumbers(model)
    named = model.unbound_ledger(named=True) if bound.has_names else bound.unbound
    is_spec = not model.network.is_export
    meter = meter_of(bound.with_followers if is_spec else named, {})
    space = bound.space(meter, meter.known(["weight_bytes", "kv_cache"]))
    return Report(space, named).html(charts=charts)


def _varied(given: Iterable[str]) -> list[Varied]:
    """From d,L or S=512:128k. On an axis of tokens, k is 1024."""
    from symcount.render.plots.growth import Varied

    found = []
    for name, values in named_values(list(given)).items():
        ends = None
        if values is not None:
            words = [re.sub(r"(?<=[kKM])$", "i", end.strip()) for end in str(values).split(":")]
            ends = [quantity(word, "a plain number") for word in words]
            if len(ends) != 2 or not ends[0] < ends[1] < 2**53:
                raise SymcountError(f"write the range of {name} from low to high: {name}=128:4096")
        found.append(Varied(name, (ends[0], ends[1]) if ends else None))
    return found


def _growth(canvas: Canvas, kind: str, models: Mapping[str, AtNumbers], options: Options) -> None:
    from symcount.render.plots import growth

    metrics = metric_names(*options.get("metrics", ("params", "macs")))
    spaces = {
        name: model.space(meter_of(model.with_followers, options), metrics)
        for name, model in models.items()
    }
    first, varied = next(iter(spaces.values())), _varied(options.get("vary", ()))
    if not varied:
        roles = [r for r in GROWING if all(space.direction(r).names for space in spaces.values())]
        if not roles:
            raise SymcountError(
                "no width, depth, resolution or sequence is free to grow; add --vary"
            )
        inputs = [role for role in roles if role in ("resolution", "sequence")]
        varied = list(
            map(growth.Varied, roles[:2] if kind == "contours" else (inputs or roles)[:1])
        )
    if "metrics" not in options:  # those that change, and one for each of the caller's axes
        names = {
            n
            for one in varied
            for s in spaces.values()
            for n in growth.direction_of(s, one.name).names
        }
        changing = [
            m
            for m in metrics
            if any(names & symbols_of(s.sizes[m], s.followed(s.sizes[m])) for s in spaces.values())
        ]
        metrics = (changing or metrics)[-1 if len(canvas.axes) == 1 else 0 :]
    sizes = [*_sizes(models), _how(options)]
    if kind == "contours":
        growth.contours(canvas, first, metrics, varied, " ".join(sizes))
    else:
        growth.scaling(canvas, spaces, metrics, varied, options.get("axes", "log"), sizes)


def _how(options: Options) -> str:
    chosen = pick(groups.RunOptions, options) | pick(groups.TrainingOptions, options)  # type: ignore[operator]
    words = [f"{name.replace('_', ' ')} {value}" for name, value in chosen.items()]
    return f"With {', '.join(words)}." if words else ""


def _roofline(
    canvas: Canvas,
    model: AtNumbers,
    options: Options,
    timing_of: Callable[[Analysis, Options], Timing],
) -> None:
    from symcount.planning.devices import device_named
    from symcount.render.plots import roofline

    ledger, device, dtype = model.ledger, options.get("device"), options.get("dtype")
    session = {name: options[name] for name in ("threads", "provider") if name in options}
    is_timed = bool(options.get("measure") or session or not device)
    if is_timed and dtype:
        raise SymcountError("layers are timed in the model's own type; drop --dtype")
    dtype = "float32" if is_timed and ledger.network.dtype else dtype  # a config is built so
    meter = meter_of(ledger, {"dtype": dtype} if dtype else {})
    roof = roofline.roof_of(device_named(device), meter) if device else None
    if roof and not is_timed:
        dots, how = (
            roofline.at_best(meter, roof),
            "Not measured: each layer is at the roof's limit.",
        )
    else:
        timing = timing_of(model.model, session)
        assert timing.profile is not None
        provider, threads, _, version = timing.conditions
        dots = roofline.measured(timing.profile)
        how = f"Measured in ONNX Runtime {version} ({provider}, threads: {threads})."
    roofline.draw(canvas, ledger, dots, roof, f"{how} {model.sizes()}")


def draw(
    canvas: Canvas,
    kind: str,
    given: Mapping[str, Analysis],
    options: Options,
    memory_of: Callable[[Analysis, Options], Memory],
    timing_of: Callable[[Analysis, Options], Timing],
) -> None:
    if unknown := [name for name in options if name not in _TAKES[kind]]:
        flag = {"metrics": "metric", "names": "name"}.get(unknown[0], unknown[0].replace("_", "-"))
        raise SymcountError(f"the {kind} plot takes no --{flag}; drop it or add --kind")
    if len(given) > 1 and "names" not in _TAKES[kind]:
        raise SymcountError(f"the {kind} plot is of one model; scaling and memory compare several")
    models = {name: AtNumbers(model) for name, model in given.items()}
    first = next(iter(models.values()))
    if kind in ("scaling", "contours"):
        _growth(canvas, kind, models, options)
    elif kind == "ledger":
        from symcount.render.plots import ledger

        usual = ["macs"] if len(canvas.axes) == 1 else ["params", "macs"]
        shown = rows(first.ledger, options.get("by", "module"))
        ledger.draw(
            canvas, first.ledger, shown, metric_names(*options.get("metrics", usual)), first.sizes()
        )
    elif kind == "memory":
        from symcount.render.plots import memory

        plan = {name: value for name, value in options.items() if name != "names"}
        found = {name: memory_of(one.model, plan) for name, one in models.items()}
        memory.draw(canvas, found, [*_sizes(models), _how(options)])
    else:
        _roofline(canvas, first, options, timing_of)
