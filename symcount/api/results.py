"""What `Model`'s methods give. A size is an `int` where it is known, and else a SymPy expression.

A result wraps the library's own data and names the view that shows it. Its fields are converted
when they are read, so SymPy is imported only for a result that has a symbol in it.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Self, TextIO, TypeVar, cast, overload

from symcount import dims
from symcount.api.keywords import (
    as_setting,
    as_settings,
    as_text,
    checked,
    pick,
    require_suffix,
    wrong_type,
)
from symcount.api.options import (
    CountOptions,
    File,
    FormulaOptions,
    Keyword,
    LatexOptions,
    MetricOptions,
    NameOptions,
    Names,
    RunOptions,
    Size,
    options_of,
)
from symcount.errors import SymcountError, unknown_name
from symcount.ledger import ledger as ledgers

if TYPE_CHECKING:
    from fractions import Fraction
    from pathlib import Path
    from typing import TypeAlias

    import sympy
    from numpy.typing import NDArray

    from symcount.graph import SymbolInfo
    from symcount.ledger import formulas
    from symcount.metrics.registry import Meter
    from symcount.planning import limits as gate
    from symcount.planning import results as planning
    from symcount.planning.devices import Device
    from symcount.render.document import Page, View
    from symcount.render.plots.picture import Picture
    from symcount.render.views.scaling import SweepView
    from symcount.runtime import results as runtime

    Amount: TypeAlias = int | sympy.Expr
    Shapes: TypeAlias = dict[str, tuple[Amount, ...] | None]

_Data = TypeVar("_Data")
_Value = TypeVar("_Value")
Options = Mapping[str, Any]


@contextmanager
def naming_keywords() -> Iterator[None]:
    """Reword the flags in any error as the keywords that they are in Python."""
    try:
        yield
    except SymcountError as error:
        from symcount.api.rewording import with_keywords

        error.args = (with_keywords(error.message),)
        raise


def metric_list(usual: Sequence[str], options: Options) -> list[str]:
    """A question's own metrics, those that a paper's convention changes, and the further ones."""
    of_papers = ("params", "flops", "training_flops") if "convention" in options else ()
    if not (names := [*usual, *of_papers, *options.get("metrics", ())]):
        return []
    from symcount.metrics.registry import metric_names

    return metric_names(*names)


def meter_of(ledger: ledgers.Ledger, options: Options) -> Meter:
    from symcount.metrics.options import Setup
    from symcount.metrics.registry import Meter

    return Meter(ledger, Setup(**pick(RunOptions, options)))


def known_metrics(usual: Sequence[str], options: dict[str, Any], *meters: Meter) -> list[str]:
    """Those of `metric_list` that can be determined. The others are recorded in `options`."""
    names = metric_list(usual, options)
    options["unknown"] = {n: why for meter in meters for n in names if (why := meter.unknown(n))}
    return [name for name in names if name not in options["unknown"]]


class Condition(NamedTuple):
    """What the sizes must meet for a formula to hold."""

    left: Amount
    relation: str  # "=", "≥", "≤" or "divides"
    right: Amount
    text: str

    def __str__(self) -> str:
        return self.text

    @property
    def expression(self) -> sympy.Basic:
        """As a SymPy relation."""
        import sympy

        if self.relation == "divides":
            return sympy.Eq(sympy.Mod(self.right, self.left), 0)
        return {"=": sympy.Eq, "≥": sympy.Ge, "≤": sympy.Le}[self.relation](self.left, self.right)


class Layer(NamedTuple):
    """One node, with its cost summed over the `times` that it runs."""

    name: str
    op: str
    shape: tuple[Amount, ...] | None
    times: Amount
    cost: ledgers.Cost  # params, weights, biases, trainable, macs…


class Initializer(NamedTuple):
    """How `build` draws one weight."""

    layer: str
    tensor: str
    shape: tuple[Amount, ...]
    activation: str
    scheme: str
    fan_in: Amount
    fan_out: Amount
    deviation: float | None


def public(value: Any) -> Any:
    """A copy in which every size is an `int` or SymPy."""
    match value:
        case dims.Expr():
            from symcount.dims.to_sympy import to_sympy

            return to_sympy(value)
        case dims.Condition():
            return Condition(public(value.left), value.relation, public(value.right), str(value))
        case dims.Constraints():
            return list(map(public, value))
        case ledgers.Layer():
            sizes = public((value.shape, value.times, value.cost))
            return Layer(value.name, value.step.node.op, *sizes)
        case ledgers.Ledger():
            return Count(value)
        case tuple() if hasattr(value, "form"):  # a formula, which keeps the way it is written
            from symcount.dims.to_sympy import to_sympy

            return to_sympy(value.form)
        case tuple() if hasattr(value, "_make"):
            return value._make(map(public, value))
        case tuple() | list():
            return type(value)(map(public, value))
        case Mapping():
            return {public(key): public(item) for key, item in value.items()}
    return value


class Field(Generic[_Value]):
    """An attribute of a result's data, at `path` or else under the same name."""

    def __init__(self, doc: str, path: str = "") -> None:
        self.__doc__, self._path = doc, path

    def __set_name__(self, owner: type, name: str) -> None:
        self._read = operator.attrgetter(self._path or name)

    @overload
    def __get__(self, answer: None, owner: type) -> Self: ...
    @overload
    def __get__(self, answer: Answer[Any], owner: type) -> _Value: ...
    def __get__(self, answer: Answer[Any] | None, owner: type) -> Self | _Value:
        return self if answer is None else public(self._read(answer._data))


class Answer(Generic[_Data]):
    """What every result can do. It is frozen, can be pickled, and prints as its command does.

    >>> count = symcount.load("mlp").count()
    >>> count.render("csv").partition(",")[0]
    'name'
    >>> count.to_dict()["totals"]["params"] == count.params
    True
    """

    _data: _Data
    _options: Options
    _shown_with: tuple[type, ...] = ()  # the options that its view takes
    _has_equations = False

    def __init__(self, data: _Data, options: Options | None = None) -> None:
        vars(self).update(_data=data, _options={} if options is None else options)

    def __setattr__(self, name: str, value: object = None) -> None:
        raise AttributeError(f"a {type(self).__name__} is frozen; call the model's method again")

    __delattr__ = __setattr__

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._data, self._options)

    def __deepcopy__(self, copies: object) -> Self:
        return self

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(self.render("json"))

    def _view(self, options: Options) -> View:
        raise NotImplementedError

    def _ledgers(self) -> Sequence[ledgers.Ledger]:
        ledger = getattr(self._data, "ledger", None)
        return [ledger] if ledger else []

    def _prepared(self, given: Mapping[str, object]) -> tuple[View, Page]:
        from symcount.render.document import Page

        known = options_of(*self._shown_with, LatexOptions)
        if unknown := [name for name in given if name not in known]:
            raise unknown_name("option", unknown[0], known)
        more = {name: checked(known[name], own) for name, own in given.items() if own is not None}
        latex: dict[str, Any] = dict(pick(LatexOptions, more))
        page = Page(renamed=latex.pop("rename", {}), **latex)
        if page.columns not in (1, 2):
            raise SymcountError(f"--columns must be 1 or 2, not {page.columns}")
        view = self._view({**self._options, **more})
        if "checked" in self._options:
            from symcount.render.views.limits import LimitsView

            view = LimitsView(self._options["checked"], view)
        return view, page

    @property
    def limits(self) -> Limits | None:
        """The check of `limits` or a `baseline`, if one was given."""
        return Limits(self._options["checked"]) if "checked" in self._options else None

    @property
    def unknown(self) -> dict[str, str]:
        """The metrics that were asked for and cannot be determined, each with the reason."""
        return dict(self._options.get("unknown", {}))

    @property
    def complete(self) -> bool:
        """False if a metric is unknown, or if an uncounted operator makes totals lower limits."""
        return not (self.unknown or any(ledger.uncounted for ledger in self._ledgers()))

    def render(self, format: str = "text", **options: Keyword) -> str:
        """As "text", "markdown", "latex", "html", "json" or, for a table, "csv"."""
        from symcount.render import writers

        with naming_keywords():
            view, page = self._prepared(options)
            return writers.render(view, as_text("format", format), page)

    def write(self, stream: TextIO, format: str = "text", **options: Keyword) -> None:
        """Write `render`'s text and a newline, without holding a long table in memory."""
        from symcount.render import writers

        with naming_keywords():
            view, page = self._prepared(options)
            writers.write(view, stream, as_text("format", format), page)

    def to_dict(self) -> dict[str, Any]:
        """The command's JSON."""
        import json

        return dict(json.loads(self.render("json")))

    def to_pandas(self) -> Any:
        """A DataFrame with the rows of the command's CSV."""
        try:
            pandas = import_module("pandas")
        except ImportError:
            raise SymcountError("a DataFrame needs pandas: run `pip install pandas`") from None
        header, rows, _ = self._prepared({})[0].sheet()
        return pandas.DataFrame(rows, columns=header)

    def latex(self, **options: Keyword) -> str:
        """A fragment for a paper. Options: `LatexOptions`."""
        return self.render("latex", **options)

    def __repr__(self) -> str:
        return self.render()

    def _repr_markdown_(self) -> str | None:
        return self.render("notebook")

    def _repr_html_(self) -> str | None:
        """A notebook prefers HTML, but typesets equations only in Markdown."""
        return None if self._has_equations else self.render("html")


class Comparable(Answer[_Data]):
    def beside(self, *others: Self, names: Names | None = None) -> Comparison:
        """One table of this result and the same of other models, with a name for each if you like.

        >>> a, b = (symcount.load(name).count() for name in ("resnet18", "resnet50"))
        >>> a.beside(b, names=["R18", "R50"]).to_dict()["models"][1]["name"]
        'R50'
        """
        if unlike := [other for other in others if type(other) is not type(self)]:
            raise wrong_type("each other result", unlike[0], f"a {type(self).__name__}")
        with naming_keywords():
            own = [one._name() for one in (self, *others)]
            unknown = {name: why for one in (self, *others) for name, why in one.unknown.items()}
            return Comparison((self, *others), {"names": row_names(own, names), "unknown": unknown})

    def _name(self) -> str:
        return self._ledgers()[0].network.name


def row_names(models: Sequence[str], given: Names | None) -> list[str]:
    """The user's names, as a list or as one text with commas, or else the models' own."""
    from symcount.render.document import Authored
    from symcount.render.text import titles

    if not given:
        return titles(models)
    names = cast("tuple[str, ...]", checked(options_of(NameOptions)["names"], given))
    names = tuple(names[0].split(",")) if len(names) == 1 < len(models) else names
    if len(set(names)) != len(models) or len(names) != len(models):
        raise SymcountError(
            f"{len(models)} models need {len(models)} different names; give --name for each"
        )
    return [Authored(name.strip()) for name in names]


class Count(Comparable[ledgers.Ledger]):
    """The ledger, from `Model.count`."""

    _shown_with = (CountOptions, MetricOptions, RunOptions)

    macs: Field[Amount] = Field("Multiply-accumulates of one forward pass.", "totals.macs")
    totals: Field[ledgers.Cost] = Field("With weights, biases, trainable and active parameters.")
    layers: Field[list[Layer]] = Field("One for each node.")
    inputs: Field[Shapes] = Field("The shape of each input.")
    outputs: Field[Shapes] = Field("The shape of each output, or None where it is unknown.")
    symbols: Field[dict[str, SymbolInfo]] = Field("Each symbol's role, value and meaning.")
    conditions: Field[list[Condition]] = Field("What the open sizes must meet.")
    stored_bytes: Field[dict[str, Amount]] = Field("All that the model stores, by data type.")
    excluded: Field[list[ledgers.Excluded]] = Field("The stored tensors that are not parameters.")
    uncounted: Field[list[ledgers.Uncounted]] = Field("The nodes that could not be counted.")
    notes: Field[list[str]] = Field("What was assumed.")

    @cached_property
    def _meter(self) -> Meter:
        return meter_of(self._data, self._options)

    @cached_property
    def _sizes(self) -> dict[str, dims.Dim | None]:
        names = metric_list((), self._options)
        return {name: None if name in self.unknown else self._meter.size(name) for name in names}

    @property
    def metrics(self) -> dict[str, Amount | None]:
        """The total of each further metric that was asked for, or None if it is unknown."""
        return dict(public(self._sizes))

    @property
    def params(self) -> Amount:
        """Parameters, as the `convention` counts them if one was given."""
        return public(self._sizes.get("params", self._data.totals.params))

    @property
    def flops(self) -> Amount:
        """Twice the MACs, or as the `convention` counts them."""
        return public(self._sizes.get("flops", 2 * self._data.totals.macs))

    def _ledgers(self) -> Sequence[ledgers.Ledger]:
        return [self._data]

    def _view(self, options: Options) -> View:
        from symcount.render.views.ledger import LedgerView

        meter, names = None, metric_list((), options)
        if pick(RunOptions, options) != pick(RunOptions, self._options):
            meter = meter_of(self._data, options)
        elif names:
            meter = self._meter
        return LedgerView(self._data, meter=meter, metrics=names, **pick(CountOptions, options))

    def records(
        self, by: str | None = None, sort: str | None = None, **options: Keyword
    ) -> list[dict[str, Any]]:
        """A dict for each "layer", "module", "node" or "op": `pandas.DataFrame` takes the list."""
        with naming_keywords():
            view, _ = self._prepared({"by": by, "sort": sort, **options})
            return list(cast("dict[str, Any]", view.record())["layers"])

    def latex(self, by: Keyword = None, sort: Keyword = None, **options: Keyword) -> str:
        """A booktabs table."""
        return self.render("latex", by=by, sort=sort, **options)

    def netron(self) -> dict[str, Any]:
        """Netron's side file, for `json.dump`."""
        from symcount.render.netron import attachment

        return attachment(self._data)

    def _repr_markdown_(self) -> None:
        return None


class Metrics(Answer[ledgers.Ledger]):
    """Every metric of one model, from `Model.meter`. Each is worked out when it is first asked."""

    @cached_property
    def _meter(self) -> Meter:
        return meter_of(self._data, self._options)

    @property
    def notes(self) -> list[str]:
        """What the metrics that were asked for so far assume."""
        return list(self._meter.notes)

    def size(self, name: str) -> Amount:
        """A metric's total."""
        with naming_keywords():
            return public(self._meter.size(as_text("the metric", name)))

    def shares(self, name: str) -> list[tuple[Layer | None, Amount]]:
        """A metric's parts, each with its layer. A layer may have several."""
        with naming_keywords():
            return list(public(self._meter.shares(as_text("the metric", name))))

    def _ledgers(self) -> Sequence[ledgers.Ledger]:
        return [self._data]

    def _view(self, options: Options) -> View:
        return Count(self._data, self._options)._view({**options, "metrics": ["all"]})


class Totals(tuple["int | Fraction", ...]):
    """From `Formulas.at`: `params`, `macs` and each further metric, by name and in that order."""

    def __new__(cls, values: Mapping[str, int | Fraction]) -> Self:
        totals = super().__new__(cls, values.values())
        vars(totals).update(values)
        return totals

    if TYPE_CHECKING:

        def __getattr__(self, metric: str) -> int | Fraction: ...

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("Totals are frozen; call at() again")

    def __reduce__(self) -> tuple[object, ...]:
        return Totals, (vars(self),)

    def __repr__(self) -> str:
        return f"Totals({', '.join(f'{name}={value}' for name, value in vars(self).items())})"


class Formulas(Comparable["formulas.Formulas"]):
    """Closed forms, from `Model.formula`."""

    _data: formulas.Formulas
    _shown_with = (FormulaOptions,)
    _has_equations = True

    metrics: Field[dict[str, sympy.Expr]] = Field("Every formula, by metric.", "formulas")
    form: Field[str] = Field('"exact", "smooth" or "leading".')
    symbols: Field[dict[str, SymbolInfo]] = Field("Each symbol's role, value and meaning.")
    values: Field[dict[str, Amount]] = Field("The symbols' own values.")
    conditions: Field[list[Condition]] = Field("Where the formulas hold.")
    assumptions: Field[tuple[str, ...]] = Field("What lifting assumed.")
    uncounted: Field[list[ledgers.Uncounted]] = Field("Nodes left out.", "ledger.uncounted")

    @property
    def params(self) -> sympy.Expr:
        return public(self._data.formulas["params"])

    @property
    def macs(self) -> sympy.Expr:
        return public(self._data.formulas["macs"])

    def at(self, sizes: Mapping[str, Size] | None = None, /, **named: Size) -> Totals:
        """The totals at these sizes, without SymPy. A symbol that is not given keeps its value.

        >>> symcount.load("gpt2").formula(metrics="kv_cache").at(S=8).kv_cache
        589824
        """
        given = {n: as_setting(n, size) for n, size in named.items()}
        return Totals(self._data.at(given if sizes is None else as_settings(sizes) | given))

    def _view(self, options: Options) -> View:
        from symcount.render.views.formulas import FormulasView

        return FormulasView(self._data, options.get("layers", False), options.get("flat", False))

    def latex(self, *others: Formulas, **options: Keyword) -> str:
        """Aligned equations with their legend and conditions, or with `others` one table of all."""
        return (self.beside(*others) if others else self).render("latex", **options)

    def _repr_latex_(self) -> str:
        return self.render("math")


class Comparison(Answer["Sequence[Comparable[Any]]"]):
    """Several models' counts, formulas, laws, sweeps or timings, from a result's `beside`."""

    @property
    def results(self) -> dict[str, Any]:
        """Each model's own result, by its name."""
        return dict(zip(map(str, self._options["names"]), self._data, strict=True))

    @property
    def notes(self) -> list[str]:
        """What was left out or assumed, for which CSV has no place."""
        return [
            f"{n}: {note}" for n, one in self.results.items() for note in getattr(one, "notes", ())
        ]

    def _ledgers(self) -> Sequence[ledgers.Ledger]:
        return [ledger for one in self._data for ledger in one._ledgers()]

    def _view(self, options: Options) -> View:
        from symcount.render.views import comparison, formulas

        data, names = [one._data for one in self._data], options["names"]
        views: list[Any] = [one._view(one._options) for one in self._data]
        match self._data[0]:
            case Formulas():
                return formulas.ComplexityView(data, names)
            case Law():
                from symcount.planning.overtaking import overtakings

                return comparison.LawsView(views, names, list(overtakings(data)))
            case Sweep():
                return comparison.SweepsView(views, names)
            case Timing():
                return comparison.TimingsView(views, names)
        return comparison.CountsView(views, names)


class Law(Comparable["planning.Law"]):
    """A scaling law, from `Model.scale`."""

    _has_equations = True

    leading: Field[dict[str, sympy.Expr]] = Field("Each metric's leading term.")
    exact: Field[dict[str, sympy.Expr]] = Field("Each metric's whole formula.")
    exponents: Field[dict[str, dict[str, float]]] = Field("By metric, then by symbol.")
    crossovers: Field[list[planning.Crossover]] = Field("Where one part overtakes the rest.")
    point: Field[dict[str, Amount]] = Field("The sizes at which the exponents are taken.")
    totals: Field[dict[str, Amount]] = Field("Each metric at that point.")
    notes: Field[list[str]] = Field("What was assumed.")

    def expression(self, metric: str) -> Amount:
        """A metric's leading term."""
        if as_text("the metric", metric) not in self._data.leading:
            raise unknown_name("metric", metric, self._data.leading)
        return public(self._data.leading[metric].size)

    def _view(self, options: Options) -> View:
        from symcount.render.views.scaling import LawView

        return LawView(self._data)


class Sweep(Comparable["planning.Sweep"]):
    """A row for each point of a grid, from `Model.sweep`. The arrays are read-only."""

    symbols: Field[dict[str, NDArray[Any]]] = Field("A column for each symbol.")
    metrics: Field[dict[str, NDArray[Any]]] = Field("Past int64, a column holds Python integers.")
    skipped: Field[dict[Condition, int]] = Field("How many points broke each condition.")

    def __init__(self, data: planning.Sweep, options: Options | None = None) -> None:
        super().__init__(data, options)
        for column in (*data.symbols.values(), *data.metrics.values()):
            column.flags.writeable = False

    @property
    def notes(self) -> list[str]:
        """What was left out or assumed, for which CSV has no place."""
        return list(self._view({}).notes())

    def _view(self, options: Options) -> SweepView:
        from symcount.render.views.scaling import SweepView

        return SweepView(self._data)


class Solved(Answer["planning.Solved"]):
    """The architectures that meet some budgets, from `Model.solve` or `compute_optimal`."""

    solutions: Field[list[planning.Solution]] = Field("The best first.")
    problem: Field[str] = Field("Why there is no solution, if there is none.")
    optimum: Field[planning.Optimum | None] = Field("The best use of a training budget.")
    optima: Field[list[planning.Optimum]] = Field("The same for each of several budgets.")
    targets: Field[list[str]] = Field("The budgets, as they were read.")
    searched: Field[dict[str, tuple[float, float]]] = Field("Each unknown's range.")
    exhaustive: Field[bool] = Field("Whether every point in those ranges was considered.")
    notes: Field[list[str]] = Field("What was assumed.")

    @property
    def law(self) -> planning.LossLaw | None:
        """The loss law, fitted or published."""
        source = self._data.fit or self._data.optimum
        return source.law if source else None

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """The 95% interval of each constant of a fitted law."""
        return dict(self._data.fit.intervals) if self._data.fit else {}

    @property
    def skipped(self) -> list[str]:
        """The runs that diverged."""
        return list(self._data.fit.runs.diverged) if self._data.fit else []

    def plot(
        self,
        path: File | None = None,
        *,
        ax: object = None,
        width: float | None = None,
        force: bool = False,
    ) -> Picture:
        """The loss law's iso-FLOP curves, with the runs and the optima, as `Model.plot` draws."""
        from symcount.api import canvas

        with naming_keywords():
            if (law := self.law) is None:
                raise SymcountError(
                    "the plot is of a loss law; add --runs runs.csv or --compute 1e21"
                )
            if path is not None:
                require_suffix(path, "a plot", *canvas.SUFFIXES)
            target = canvas.canvas_of(width, ax)
            from symcount.render.plots import loss

            loss.draw(target, law, self._data.fit, [one.compute for one in self._data.optima])
            return canvas.saved(target, path, force)

    def _view(self, options: Options) -> View:
        from symcount.render.views.solve import SolvedView

        return SolvedView(self._data)


class Memory(Answer["planning.Memory"]):
    """The bytes on one device, from `Model.memory`."""

    estimated: Field[frozenset[str]] = Field("The parts that are not exact.")
    fits: Field[bool | None] = Field("None without a device, or while a size is open.")
    largest: Field[dict[str, int]] = Field("The largest batch and context that fit.")
    training: Field[bool] = Field("False for inference.")
    sizes: Field[dict[str, Amount]] = Field("The batch, the context and the like.")
    device: Field[Device | None] = Field("Its memory, speed and bandwidth.")
    rooflines: Field[list[planning.Roofline]] = Field("Lower limits on the time.")
    notes: Field[list[str]] = Field("What was assumed.")

    @property
    def unknown(self) -> dict[str, str]:
        """The reason for each part that cannot be determined. The total is then a lower limit."""
        return dict(self._data.unknown)

    @property
    def bytes(self) -> dict[str, Amount]:
        """By part, with None for one that is unknown; "total" is last."""
        return {**public(self._data.bytes), **dict.fromkeys(self.unknown)}

    def _view(self, options: Options) -> View:
        from symcount.render.views.memory import MemoryView

        return MemoryView(self._data)


class Difference(Answer["planning.Difference"]):
    """What changed between two models, from `Model.diff`."""

    _has_equations = True

    before: Field[dict[str, Amount]] = Field("The first model's totals, by metric.")
    after: Field[dict[str, Amount]] = Field("The second model's.")
    difference: Field[dict[str, sympy.Expr]] = Field("after − before, as formulas.")
    ratio: Field[dict[str, sympy.Expr]] = Field("after / before, as formulas.")
    layers: Field[list[planning.Change]] = Field("Those that were added, removed or changed.")
    unchanged: Field[int] = Field("How many layers are the same.")
    symbols: Field[dict[str, SymbolInfo]] = Field("The formulas' symbols.")
    notes: Field[list[str]] = Field("What was assumed.")

    def _ledgers(self) -> Sequence[ledgers.Ledger]:
        return self._data.ledgers

    def _view(self, options: Options) -> View:
        from symcount.render.views.diff import DiffView

        return DiffView(self._data)


class Limits(Answer["gate.Limits"]):
    """How a count or a diff is within its limits. It is true when all are known to hold."""

    ok: Field[bool] = Field("Whether they all hold.")
    broken: Field[list[gate.Limit]] = Field("Those that do not.")

    def __bool__(self) -> bool:
        return self.ok

    @property
    def complete(self) -> bool:
        return self._data.is_complete

    def _view(self, options: Options) -> View:
        from symcount.render.views.limits import LimitsView

        return LimitsView(self._data)


class Built(Answer["runtime.Built"]):
    """What `Model.build` wrote."""

    files: Field[list[Path]] = Field("The model, then its external data if it has any.")
    size: Field[int] = Field("Bytes on disk.")
    ledger: Field[Count] = Field("The count of what was written.")
    notes: Field[list[str]] = Field("What was assumed.")

    def _view(self, options: Options) -> View:
        from symcount.render.views.build import BuiltView

        return BuiltView(self._data)


class Verdict(Answer["runtime.Verdict"]):
    """What `Model.verify` found. It is true when there is no error."""

    ok: Field[bool] = Field("Whether the model passed.")
    findings: Field[list[runtime.Finding]] = Field("Errors and warnings.")
    errors: Field[list[runtime.Finding]] = Field("The findings that fail the model.")
    warnings: Field[list[runtime.Finding]] = Field("The other findings.")
    checked: Field[list[str]] = Field("The checks that ran.")
    skipped: Field[list[str]] = Field("The checks that could not run, and why.")
    runs: Field[list[runtime.InputShapes]] = Field("The inputs of each run that ended well.")
    reconciliation: Field[runtime.Reconciliation | None] = Field(
        "How the parameter count relates to the reference's."
    )
    waived: Field[list[runtime.Finding]] = Field("The findings of the kinds that were allowed.")
    compared: Field[dict[str, list[str]]] = Field("What was compared, for each reference.")
    outputs: Field[list[runtime.Agreement]] = Field("Each output's cosine and signal to noise.")
    layers: Field[list[runtime.Agreement]] = Field("The same for each layer, against an export.")

    def __bool__(self) -> bool:
        return self.ok

    def _view(self, options: Options) -> View:
        from symcount.render.views.verify import VerdictView

        return VerdictView(self._data)


class Timing(Comparable["runtime.Timing"]):
    """What `Model.time` measured."""

    latency: Field[runtime.Latency] = Field("Seconds for one run, at the first size.")
    measurements: Field[list[runtime.Measurement]] = Field("One for each size.")
    profile: Field[runtime.Profile | None] = Field("The time of each layer.")
    fit: Field[runtime.Fit | None] = Field("A sweep's latency as a function of its costs.")
    conditions: Field[runtime.Conditions] = Field("The provider, the threads and the like.")
    notes: Field[list[str]] = Field("What was assumed.")

    def _name(self) -> str:
        return self._data.model

    def _view(self, options: Options) -> View:
        from symcount.render.views.timing import TimingView

        return TimingView(self._data, options["top"], options["by"])
