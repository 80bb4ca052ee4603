"""`load`, and the `Model` whose methods are the subcommands. Each imports its work when called."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from symcount.analysis import Analysis, symbol_names, with_own_settings
from symcount.api import options as groups
from symcount.api import results, signatures
from symcount.api.keywords import as_settings, checked, conforms, pick, require_suffix, wrong_type
from symcount.api.options import Amounts, File, Frame, Grid, Keyword, Names, Size, options_of
from symcount.api.results import Options, known_metrics, meter_of, naming_keywords, public
from symcount.errors import SymcountError, unknown_name
from symcount.files import guarding_inputs, new_file, note_input, require_free
from symcount.graph import Network
from symcount.readers import read
from symcount.readers.spec.library import built_in

if TYPE_CHECKING:
    import onnx

    from symcount.api.results import Amount
    from symcount.graph import SymbolInfo
    from symcount.planning.results import LossFit, Memory, Optimum
    from symcount.render.plots.picture import Picture
    from symcount.runtime.build.builder import Builder

_OF_TRAINING = {
    "optimizer",
    "master_weights",
    "zero",
    "recompute",
    "dropout",
    "gradient_dtype",
    "lora",
    "lora_targets",
    "adapter",
}


def load(source: object, /, *, inputs: object = None, **arguments: object) -> Model:
    """Read an ONNX file, a spec, a config, a name, hf:ORG/NAME, a dict or an `onnx.ModelProto`.

    Or a PyTorch module, with its example `inputs` as tensors or shapes. Or a function or class
    that builds a model, also named as "nets.py:hybrid"; `arguments` replace its defaults.

    >>> symcount.load("resnet50").count().params
    25557032
    """
    if isinstance(source, Model):
        return source
    with naming_keywords(), guarding_inputs() as files:
        network = read(source, inputs, **arguments)
    if not isinstance(network, Network):
        from symcount.constructor_analysis import ConstructorAnalysis

        return Model(ConstructorAnalysis(network, source, files))
    # A file's name need not be UTF-8, but all that we write is.
    name = network.name.encode(errors="backslashreplace").decode()
    return Model(Analysis(network._replace(name=name), source, files))


def built_in_specs() -> list[str]:
    """The names that `load` takes in place of a file.

    >>> "gpt2" in symcount.built_in_specs()
    True
    """
    return list(built_in())


def compute_optimal(
    compute: Amounts | None = None, *, fit: str | None = None, runs: File | Frame | None = None
) -> results.Solved:
    """The parameters and tokens that use training budgets best, for no model in particular.

    With `runs`, a CSV file or a DataFrame, the loss law is fitted to them and has intervals.

    >>> round(symcount.compute_optimal(5.76e23).optimum.params / 1e9)
    72
    """
    from symcount.planning.results import Solved

    known = options_of(groups.BudgetOptions)
    with naming_keywords():
        given = {"compute": compute, "fit": fit, "runs": runs}
        options = {n: checked(known[n], own) for n, own in given.items() if own is not None}
        optima, fitted = _optima(options, needs_budget=runs is None)
    return results.Solved(Solved(None, [], [], {}, True, "", optima, [], fitted))


def fit_loss(runs: File | Frame, compute: Amounts | None = None) -> results.Solved:
    """A loss law fitted to runs, with its intervals, and the best use of any training budgets.

    >>> runs = [(n, n * k) for n in (1e7, 1e8, 1e9) for k in (5, 20, 80)]
    >>> rows = (f"{n},{d},{2 + 400 / n**0.3 + 900 / d**0.3}" for n, d in runs)
    >>> with open("runs.csv", "w") as file:
    ...     print("params,tokens,loss", *rows, sep="\\n", file=file)
    >>> round(symcount.fit_loss("runs.csv").law.alpha, 3)
    0.3
    """
    return compute_optimal(compute, runs=runs)


def side_by_side(models: Sequence[Model]) -> list[Model]:
    """Models that were given the same sizes, each with those that it has a symbol for."""
    return list(map(Model, with_own_settings([model._analysis for model in models])))


class Model:
    """A network, and the sizes chosen for it. Get one from `load`. It never changes.

    Every method takes the keywords of `at`, and its subcommand's flags as keywords: they are
    listed, with their types, in the classes that its docstring names.

    >>> model = symcount.load("gpt2")
    >>> model.count(L=2).params == model.at(L=2).count().params
    True
    """

    __slots__ = ("_analysis",)

    def __init__(self, analysis: Analysis) -> None:
        if not isinstance(analysis, Analysis):
            raise SymcountError("a Model is not made directly; call symcount.load")
        self._analysis = analysis

    def __repr__(self) -> str:
        return f"<symcount.Model {self.name!r}>"

    def _repr_html_(self) -> str | None:
        try:
            return self.count()._repr_html_()
        except SymcountError:
            return None  # the plain name is shown, and `count` will say what is wrong

    @property
    def name(self) -> str:
        return self._analysis.name

    @property
    def is_export(self) -> bool:
        """Whether its widths and depths are numbers, which lifting makes symbols of."""
        return self._analysis.network.is_export

    def at(self, sizes: Mapping[str, Size] | None = None, /, **given: Keyword) -> Model:
        """This model with symbols set, to numbers or expressions.

        Options: `ModelOptions`, `LiftingOptions`. The dict takes names that no keyword can be.

        >>> narrow = symcount.load("resnet50").at(d=32, inputs=(1, 3, 112, 112))
        >>> narrow.count().params
        6917640
        """
        with self._asking(given, sizes=sizes) as (analysis, _):
            return Model(analysis)

    def freeze(self, *patterns: Names) -> Model:
        """This model with the layers that match frozen.

        >>> symcount.load("tiny_cnn").freeze("fc").count().totals.trainable
        5088
        """
        model = self
        for names in patterns:
            model = model.at(freeze=names)
        return model

    def reclassify(self, *, parameters: Names = (), constants: Names = ()) -> Model:
        """This model with the stored tensors that match counted as parameters, or not.

        >>> symcount.load("tiny_cnn").reclassify(constants="fc").count().params
        5088
        """
        return self.at(as_parameter=parameters, as_constant=constants)

    def lifting(self, **options: Unpack[groups.LiftingOptions]) -> Model:
        """This export with lifting's assumptions overruled.

        >>> export = symcount.load(symcount.load("gpt2").to_onnx(d=128, L=2, V=100))
        >>> export.lifting(fixed_heads=True).count(d=130).outputs["logits"][-1]
        100
        """
        known = options_of(groups.LiftingOptions)
        if unknown := [name for name in options if name not in known]:
            raise unknown_name("lifting option", unknown[0], known)
        with self._asking(options) as (analysis, _):
            return Model(analysis)

    def count(
        self, sizes: Mapping[str, Size] | None = None, /, **given: Unpack[signatures.Count]
    ) -> results.Count:
        """The ledger. Symbols that are not set take their own value, and an open batch is 1.

        Options: `CountOptions`, `LimitOptions`, `BaselineOptions`, `MetricOptions`, `RunOptions`.

        >>> count = symcount.load("tiny_cnn").count(B=2, metrics="weight_bytes", dtype="fp16")
        >>> count.params, count.macs, count.metrics
        (25578, 3284992, {'weight_bytes': 51156})
        """
        with self._asking(given, signatures.Count, sizes=sizes) as (model, options):
            count = results.Count(ledger := model.ledger(), options)
            if "limits" in options or "baseline" in options:
                from symcount.planning.limits import check_limits, read_baseline

                saved = read_baseline(Path(options["baseline"])) if "baseline" in options else None
                checked = check_limits(options.get("limits", ()), count._meter, saved)
                count = results.Count(ledger, {**options, "checked": checked})
            if "metrics" in options or pick(groups.RunOptions, options):
                known_metrics((), options, count._meter)
            return count

    def formula(
        self, form: str = "exact", metrics: Names = (), /, **given: Unpack[signatures.Formula]
    ) -> results.Formulas:
        """Closed forms in every symbol that is not set: "exact", "smooth" or "leading".

        Options: `FormulaOptions`, `RunOptions`.

        >>> symcount.load("gpt2").formula("leading", V=50257, P=1024).params
        12*L*d**2
        """
        from symcount.ledger.formulas import Formulas

        asked = {"form": form, "metrics": metrics, **given}
        with self._asking(asked, signatures.Formula) as (model, options):
            ledger = model.symbolic_ledger(named=True)
            formulas = Formulas(ledger, options.get("form", "exact"))
            if any((options.get("metrics"), pick(groups.RunOptions, options))):
                meter = meter_of(ledger, options)
                names = known_metrics((), options, meter)
                formulas.formulas |= {name: meter.formula(name, formulas) for name in names}
                formulas.units = meter.units(names)
                formulas.ledger = ledger.with_notes(meter.notes)
            return results.Formulas(formulas, options)

    def meter(
        self, *, symbolic: bool = False, **given: Unpack[signatures.Meter]
    ) -> results.Metrics:
        """Every metric of this model, by name, also layer by layer. Options: `RunOptions`.

        >>> layer, size = symcount.load("tiny_cnn").meter().shares("params")[-1]
        >>> layer.name, size
        ('fc', 20490)
        """
        _require_type("symbolic", symbolic, bool, "True or False")
        with self._asking(given, signatures.Meter) as (model, options):
            meter = results.Metrics(
                model.symbolic_ledger() if symbolic else model.ledger(), options
            )
            _ = meter._meter
            return meter

    def metric(
        self, name: str, *, symbolic: bool = False, **given: Unpack[signatures.Meter]
    ) -> Amount:
        """One metric: an `int` at the model's sizes, or with `symbolic` a formula in those not set.

        Options: `RunOptions`.

        >>> symcount.load("llama3_8b").metric("kv_cache", S=1, dtype="bf16")
        131072
        """
        meter = self.meter(symbolic=symbolic, **given)
        with naming_keywords(), self._analysis.naming_errors():
            return meter.size(name)

    def scale(self, metrics: Names = (), /, **given: Unpack[signatures.Scale]) -> results.Law:
        """The scaling law in the symbols that are not set. Options: `ScaleOptions`, `RunOptions`.

        >>> symcount.load("gpt2").scale(d="128*L").expression("params")
        196608*L**3
        """
        from symcount.planning.scaling import law

        asked = {"metrics": metrics, **given}
        with self._asking(asked, signatures.Scale) as (model, options):
            meter = meter_of(model.symbolic_ledger(named=True), options)
            names = known_metrics(("params", "macs", "activations"), options, meter)
            point = model.operating_point(as_settings(options.get("at", {})))
            return results.Law(law(meter, names, point), options)

    def sweep(
        self, grid: Grid, metrics: Names = (), **given: Unpack[signatures.Meter]
    ) -> results.Sweep:
        """Metrics at every point of a grid. Options: `RunOptions`.

        >>> symcount.load("gpt2").sweep({"L": [12, 24]}, d=1024).metrics["params"].tolist()
        [203668480, 354823168]
        """
        from symcount.api.grids import axes_of, grid_of
        from symcount.planning.sweep import sweep

        asked = {"sweep": grid, "metrics": metrics, **given}
        with self._asking(asked, signatures.Measured, groups.SweepOptions) as (model, options):
            if not (values := grid_of(options.pop("sweep", ()))):
                raise SymcountError("the grid is empty; give one, as in d=64:1024:64")
            axes = {name: axis for name, axis in axes_of(model, values).items() if axis}
            meter = meter_of(model.ledger_open_in(axes), options)
            names = known_metrics(("params", "macs"), options, meter)
            return results.Sweep(sweep(meter, axes, names), options)

    def solve(
        self, unknowns: Grid = (), targets: Names = (), /, **given: Unpack[signatures.Solve]
    ) -> results.Solved:
        """The architectures that meet the targets and come nearest to the first.

        With `compute`, in FLOPs, those nearest to the size that uses it best under the loss law
        of a published `fit`, or of `runs`, a CSV file or a DataFrame. Several amounts, as in
        "params=125M,350M" or `compute=[1e19, 1e20]`, give a ladder with one for each.
        Options: `SolveOptions`, `BudgetOptions`, `MetricOptions`, `RunOptions`.

        >>> symcount.load("gpt2").solve("L", "params<=200M").solutions[0].set
        {'L': 22}
        """
        from symcount.api.grids import axes_of, named_values
        from symcount.planning.solve import solve

        asked = {"unknowns": unknowns, "targets": targets, **given}
        with self._asking(asked, signatures.Solve) as (model, options):
            optima, fit = _optima(options, needs_budget="fit" in options or "runs" in options)
            if not (axes := axes_of(model, named_values(options.pop("unknowns", ())))):
                symbols = ", ".join(model.lifted().symbols)
                raise SymcountError(f"name the unknowns with --for, among {symbols}")
            meter = meter_of(model.ledger_open_in(axes), options)
            names = known_metrics(("params", "macs"), options, meter)
            budgets = list(options.get("targets", ()))
            solved = solve(meter, axes, budgets, optima, names, options.get("top"))
            notes = [*_search_notes(model, meter.ledger.symbols, axes, options), *solved.notes]
            return results.Solved(
                solved._replace(notes=notes, fit=fit), {"unknown": options.get("unknown", {})}
            )

    def memory(
        self, device: str | None = None, /, **given: Unpack[signatures.Memory]
    ) -> results.Memory:
        """The bytes on one device. Unless `train` says otherwise, an option of training implies it.

        Options: `DeviceOptions`, `TrainingOptions`, `RunOptions`.

        >>> memory = symcount.load("llama3_8b").memory("h100", B=4, dtype="bf16")
        >>> memory.fits, memory.bytes["weights"]
        (True, 16060522496)
        """
        from symcount.graph import INPUT_ROLES
        from symcount.metrics.footprint import Plan
        from symcount.planning.memory import GROWING, memory

        with self._asking({"device": device, **given}, signatures.Memory) as (model, options):
            plan = Plan(**pick(groups.TrainingOptions, options)).checked()
            train = options.get("train", not _OF_TRAINING.isdisjoint(options))
            roles = {name: info.role for name, info in model.with_new_symbols().symbols.items()}
            point = model.operating_point()
            device, reserve = options.get("device"), options.get("reserve")
            sizes = {n: point[n] for n, role in roles.items() if role in INPUT_ROLES and n in point}
            setup = {"attention": "fused", **options}

            def measured(names: Collection[str]) -> Memory:
                meter = meter_of(model.ledger_open_in(names), setup)
                return memory(meter, sizes, plan, train, device, reserve)

            growing = [name for name, role in roles.items() if role in GROWING]
            if model.with_new_symbols().fit_check:
                fitted = meter_of(model.ledger_open_in(growing), setup)
                needed = ["saved_activations"] if train else ["peak_activations", "kv_cache"]
                if fitted.known(needed) != needed:  # Only the constructor's own build has them.
                    built = meter_of(model.ledger(), setup)
                    found = memory(built, sizes, plan, train, device, reserve)
                    return results.Memory(found._replace(roles=roles))
            in_file = [name for name in growing if name in model.network.symbols]
            if in_file == growing or not model.fits_as_read():
                return results.Memory(measured(growing))
            # A static axis is lifted only to find how far it could grow.
            found = measured(in_file)
            grown = measured(growing) if device else found
            return results.Memory(found._replace(largest=grown.largest, roles=grown.roles))

    def diff(
        self, other: object, metrics: Names = (), **given: Unpack[signatures.Diff]
    ) -> results.Difference:
        """What changes from this model to the other: a `Model`, or anything that `load` takes.

        Sizes are set in each model that has the symbol. Options: `LimitOptions`, `RunOptions`.

        >>> change = symcount.load("resnet50").diff("resnet101", H=112, W=112)
        >>> change.after["params"] - change.before["params"]
        18992128
        """
        from symcount.planning.diff import difference

        asked = {"metrics": metrics, **given}
        with naming_keywords():
            (first, options), (second, _) = (
                model._chosen(asked, [signatures.Diff, groups.MetricOptions])
                for model in (self, load(other))
            )
            before, after = with_own_settings([first, second])
            ledgers = [before.ledger(), after.ledger()]
            models = before.with_inputs_of(*ledgers), after.with_inputs_of(*reversed(ledgers))
            if models != (before, after):
                ledgers = [model.ledger() for model in models]
            if len({any(layer.step.region for layer in own.layers) for own in ledgers}) > 1:
                # A block cannot be paired with a whole stage.
                ledgers = [model.lifted_ledger() for model in models]
            ledgers += (model.symbolic_ledger(named=True) for model in (before, after))
            a, b, symbolic_a, symbolic_b = meters = [meter_of(own, options) for own in ledgers]
            names = known_metrics(("params", "weights", "macs"), options, *meters)
            if limits := options.get("limits"):
                from symcount.planning.limits import baseline_of, check_limits

                options["checked"] = check_limits(limits, b, baseline_of(a, limits))
            return results.Difference(difference((a, b), (symbolic_a, symbolic_b), names), options)

    def initializers(
        self, init: str = "auto", /, **given: Unpack[signatures.Weights]
    ) -> list[results.Initializer]:
        """Each weight's scheme, fan-in, fan-out and deviation, as `build` would draw it.

        >>> symcount.load("tiny_cnn").initializers()[0].fan_in
        27
        """
        from symcount.runtime.build.initializers import initializers

        with self._asking({"init": init, **given}, signatures.Weights) as (model, options):
            return [
                results.Initializer(
                    *(one.layer, one.value.name, public(one.shape), one.activation, one.scheme),
                    *(public(one.fan_in), public(one.fan_out), one.deviation),
                )
                for one in initializers(model.ledger(), options.get("init", "auto"))
            ]

    def to_onnx(self, **given: Unpack[signatures.Weights]) -> onnx.ModelProto:
        """A runnable model with seeded weights. Input axes that are not set stay dynamic.

        Options: `WeightOptions`.

        >>> symcount.load("mlp").to_onnx(seed=1).graph.node[0].op_type
        'Gemm'
        """
        with self._asking(given, signatures.Weights) as (model, options):
            return _builder(model, options).model()

    def build(self, path: File, **given: Unpack[signatures.Build]) -> results.Built:
        """Write `to_onnx` to a file. With `external`, or past 2 GiB, weights go to PATH.data.

        Options: `WeightOptions`, `BuildOptions`, `WriteOptions`.

        >>> symcount.load("mlp").build("mlp.onnx", d=16).files[0].name
        'mlp.onnx'
        """
        output = (path, "an ONNX file", ".onnx")
        with self._asking(given, signatures.Build, output=output) as (model, options):
            external, force = options.get("external", False), options.get("force", False)
            builder = _builder(model, options)
            return results.Built(builder.write(Path(path), external=external, force=force))

    def verify(
        self,
        *,
        against: object = None,
        progress: Callable[[str], None] | None = None,
        **given: Unpack[signatures.Verify],
    ) -> results.Verdict:
        """Check the model in ONNX Runtime.

        against: a `Model`, anything that `load` takes, a safetensors checkpoint, or a list of them.
        Options: `VerifyOptions`, `ProviderOptions`.

        >>> model = symcount.load("mlp")
        >>> symcount.load(model.to_onnx()).verify(against=model).ok
        True
        """
        from symcount.runtime.execute.runner import Runner

        with self._asking(given, signatures.Verify, named=False) as (model, options):
            _require_at_least(options, tolerance=0, timeout=0.001)
            with closing(Runner(options.get("provider", "cpu"))) as runner:
                from symcount.runtime.verify.checks import Request, verify

                others = against if isinstance(against, list | tuple) else [against]
                if reference := options.get("reference"):
                    note_input(reference)
                request = Request(
                    [
                        one._analysis if isinstance(one, Model) else one
                        for one in others
                        if one is not None
                    ],
                    None if reference is None else Path(reference),
                    options.get("tolerance"),
                    options.get("timeout"),
                    [kind for kinds in options.get("allow", ()) for kind in kinds.split(",")],
                    options.get("strict", False),
                    options.get("rebuild", False),
                    _listener(progress),
                )
                verdict = verify(model, runner, request)
            return results.Verdict(verdict)

    def time(
        self,
        *,
        profile: bool = True,
        progress: Callable[[str], None] | None = None,
        **given: Unpack[signatures.Time],
    ) -> results.Timing:
        """Time inference: `runs` times, or else for about `seconds`.

        profile: also time each layer.
        sweep: values for symbols, such as "S=16:256:x2", to fit latency to the costs.
        Options: `TimeOptions`, `SweepOptions`, `ProviderOptions`, `ThreadOptions`.

        >>> symcount.load("mlp").time(B=8, runs=5, threads=1).latency.runs
        5
        """
        from symcount.api.grids import grid_of
        from symcount.runtime.model_under_test import only_part
        from symcount.runtime.timing.sweep import sweep_points
        from symcount.runtime.timing.timer import TimingPlan, conditions, time_model

        _require_type("profile", profile, bool, "True or False")
        with self._asking(given, signatures.Time, named=False) as (model, options):
            _require_at_least(options, threads=1, runs=1, warmup=0, seconds=0, top=0)
            get, top = options.get, options.get("top", 15)
            session = conditions(get("provider", "cpu"), get("threads"), get("optimization", "all"))
            length = get("runs"), get("warmup", 3), get("seconds", 2.0)
            plan = TimingPlan(session, *length, _listener(progress))
            with model.naming_errors():
                part = only_part(model)
            with part.naming_errors():
                points = sweep_points(part, grid_of(get("sweep", ())))
                timing = time_model(part, plan, points, profile and top > 0)
            return results.Timing(timing, {"top": top, "by": get("by", "layer")})

    def plot(
        self,
        kind: str | None = None,
        /,
        path: File | None = None,
        *,
        others: Sequence[object] = (),
        ax: object = None,
        **given: Unpack[signatures.Plot],
    ) -> Picture:
        """A matplotlib figure: "ledger", "scaling", "contours", "memory" or "roofline".

        With a `path` it is also written, as PNG, SVG or PDF. Its `caption` says what it shows.
        others: further models, or what `load` takes, for "scaling" and "memory".
        ax: your own axes to draw on, one for each panel.
        Options: `PlotOptions`, `NameOptions`, `WriteOptions`, and those of `memory` and `time`.

        >>> figure = symcount.load("resnet50").plot(others=["vit_b_16"], vary="resolution")
        """
        from symcount.api import canvas, plots

        output = None if path is None else (path, "a plot", *canvas.SUFFIXES)
        asked = {"kind": kind, **given}
        more = others if isinstance(others, list | tuple) else [others]
        asking = self._asking(asked, signatures.Plot, output=output, named=not more)
        with asking as (model, options):
            models = [model, *(load(other)._chosen(asked, [signatures.Plot])[0] for other in more)]
            names = results.row_names([one.name for one in models], options.get("names"))
            named = dict(zip(names, with_own_settings(models) if more else models, strict=True))
            is_curve = more or "vary" in options or "metrics" in options
            kind = options.pop("kind", "scaling" if is_curve else "ledger")
            force = options.pop("force", False)
            target = canvas.canvas_of(options.pop("width", None), ax)
            plots.draw(
                target,
                str(kind),
                named,
                options,
                lambda one, plan: Model(one).memory(**plan)._data,
                lambda one, session: Model(one).time(**session)._data,
            )
            return canvas.saved(target, path, force)

    def report(self, path: File | None = None, **given: Unpack[signatures.Report]) -> str:
        """One page of HTML that needs no network. With a `path` it is also written.

        Options: `ReportOptions`, `WriteOptions`.

        >>> page = symcount.load("mlp").report("mlp.html", d=64)
        """
        from symcount.api.plots import report_of

        output = None if path is None else (path, "a report", ".html", ".htm")
        with self._asking(given, signatures.Report, output=output) as (model, options):
            page = report_of(model, charts=options.get("plots", True))
            if path is not None:
                with new_file(path, options.get("force", False)) as stream:
                    stream.write(page.encode())
            return page

    @contextmanager
    def _asking(
        self,
        given: Mapping[str, object],
        *classes: type,
        sizes: object = None,
        output: tuple[File, str, *tuple[str, ...]] | None = None,
        named: bool = True,
    ) -> Iterator[tuple[Analysis, dict[str, Any]]]:
        """The frame of every question: checked keywords in, and errors worded for Python out."""
        with naming_keywords(), guarding_inputs(self._analysis.files):
            model, options = self._chosen(given, classes, sizes)
            if output:
                require_suffix(*output)
                require_free(output[0], options.get("force", False))
            with model.naming_errors() if named else nullcontext():
                yield model, options

    def _chosen(
        self, given: Mapping[str, object], classes: Sequence[type], sizes: object = None
    ) -> tuple[Analysis, dict[str, Any]]:
        """The model at the sizes among these keywords, and the options among them."""
        known, symbols = options_of(signatures.Common, *classes), self._analysis.symbol_names()
        settings = {} if sizes is None else as_settings(sizes)
        options: dict[str, Any] = {}
        for name, value in given.items():
            if name not in known:
                if name not in symbols:
                    self._refuse_misspelt(name, known)
                settings |= as_settings({name: value})
            elif (
                name in symbols and conforms(value, Size) and not conforms(value, known[name].type)
            ):
                settings |= as_settings({name: value})  # a symbol with an option's name
            elif value is not None:
                options[name] = checked(known[name], value)
        inputs = options.pop("inputs", {})
        model = self._analysis.at(settings, inputs if isinstance(inputs, Mapping) else {"": inputs})
        before = model.overrides
        model.overrides = before._replace(
            freeze=(*before.freeze, *options.pop("freeze", ())),
            parameters=(*before.parameters, *options.pop("as_parameter", ())),
            constants=(*before.constants, *options.pop("as_constant", ())),
        )
        lifting = {name: options.pop(name) for name in pick(groups.LiftingOptions, options)}
        model.lift_options = model.lift_options._replace(**lifting)
        return model, options

    def _refuse_misspelt(self, name: str, known: Collection[str]) -> None:
        """Any other unknown keyword is taken for a symbol, and refused as one if it is none."""
        if len(name) < 4:
            return
        from difflib import get_close_matches

        from symcount.api.rewording import all_options

        elsewhere = {option.keyword for option in all_options().values()}
        nearest = get_close_matches(name, known, n=1, cutoff=0.75)
        if (nearest or name in elsewhere) and name not in symbol_names(self._analysis.lifted()):
            raise unknown_name("option", name, nearest or known)


def _require_type(name: str, value: object, hint: object, expected: str) -> None:
    if not conforms(value, hint):
        raise wrong_type(name, value, expected)


def _require_at_least(options: Options, **limits: float) -> None:
    for name, least in limits.items():
        if name in options and not least <= options[name] < math.inf:
            flag = "--iterations" if name == "runs" else f"--{name}"
            raise SymcountError(f"{flag} must be {least} or more, not {options[name]}")


def _listener(progress: Callable[[str], None] | None) -> Callable[[str], None]:
    if not (progress is None or callable(progress)):
        raise wrong_type("progress", progress, "a function of one string")
    return progress or (lambda text: None)


def _builder(model: Analysis, options: Options) -> Builder:
    from symcount.runtime.build.builder import Builder
    from symcount.runtime.model_under_test import blueprint_of, exported

    blueprint = blueprint_of(exported(model))
    return Builder(blueprint, options.get("init", "auto"), options.get("seed", 0))


def _optima(options: Options, *, needs_budget: bool) -> tuple[list[Optimum], LossFit | None]:
    from symcount.planning.loss_law import compute_optimal, fitted
    from symcount.planning.quantities import amounts

    paper, runs, given = options.get("fit"), options.get("runs"), options.get("compute", ())
    if paper and runs is not None:
        raise SymcountError("--fit and --runs each give a loss law; drop one")
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    budgets = [amount for one in listed for amount in amounts(str(one), "FLOPs")]
    if needs_budget and not budgets:
        raise SymcountError("give a training budget: add --compute 1e21")
    if isinstance(runs, str | os.PathLike):
        note_input(runs)
    fit = None if runs is None else fitted(runs)
    return [compute_optimal(budget, fit=fit or paper or "epoch") for budget in budgets], fit


def _search_notes(
    model: Analysis, searched: Mapping[str, SymbolInfo], unknowns: Collection[str], options: Options
) -> Iterator[str]:
    symbols = model.lifted().symbols
    widths = {name: info for name, info in symbols.items() if info.role == "width"}
    kept = [
        f"{name} = {info.value}"
        for name, info in widths.items()
        if isinstance(info.value, int) and name not in {*unknowns, *model.settings.sizes}
    ]
    if kept and not widths.keys().isdisjoint(unknowns):  # which can make a lopsided model
        yield f"Other widths stay as they are: {', '.join(kept)}. Tie one with --set, as f=4*d."
    if open_ := [n for n, info in searched.items() if info.value is None and n not in unknowns]:
        yield f"Totals that depend on {', '.join(open_)} are left out; add --set {open_[0]}=…"
    is_vision = any(info.role == "resolution" for info in symbols.values())
    if is_vision and "compute" in options and "runs" not in options:
        yield "That loss law is for language models; --runs fits one to your own runs."
