"""The entries of a ledger's table, as numbers or as formulas in the symbols that are open."""

from collections.abc import Sequence

from symcount.dims import Dim
from symcount.dims.forms import Form, Part, Term
from symcount.dims.notation import Readable
from symcount.graph import Shape
from symcount.ledger.ledger import Layer, Ledger
from symcount.ledger.rows import Row, layer_name
from symcount.render.measured import Measured
from symcount.render.text import number, percent, share


def is_stuck(row: Row) -> bool:
    return any(layer.step.outcome is None for layer in row.layers)


def module_name(layer: Layer, ledger: Ledger) -> str:
    """The layer's module, as the tables name it, unless the module has other costly layers."""
    scope = layer.step.node.scope
    beside = (one for one in ledger.layers if one.step.node.scope == scope and one is not layer)
    if not scope or any(one.parameters or one.cost.macs != 0 for one in beside):
        return layer_name(layer)
    name = ".".join(scope)
    return name if any(map(str.isalpha, name)) else f"{layer.step.node.op} {name}"


class Cells:
    """Long factors that recur, here or in the forms `beside`, get a name in `notation.names`."""

    def __init__(
        self,
        ledger: Ledger,
        rows: Sequence[Row],
        extra: Sequence[Measured] = (),
        beside: Sequence[Form] = (),
    ) -> None:
        self.ledger = ledger
        self.extra = extra
        self.columns = [metric for metric in extra if metric.by_row]
        roles = {name: info.role for name, info in ledger.symbols.items()}
        self.notation = Readable(roles)
        if beside or not all(isinstance(size, int) for size in ledger.totals):
            from symcount.dims.abbreviations import abbreviations, units

            forms = [self.form(row.layers, metric) for row in rows for metric in ("params", "macs")]
            sizes = (size for row in rows for size in row.shape or ())
            forms += map(self._as_factor, sizes)
            self.notation.names = abbreviations([*beside, *forms], roles)
            shapes = (layer.shape or () for layer in ledger.layers if self.notation.names)
            self.notation.units = units(self.notation.names, {n for own in shapes for n in own})

    def form(self, layers: Sequence[Layer], metric: str) -> Form:
        from symcount.ledger.formulas import part_of

        parts = (part_of(layer, getattr(layer.cost, metric)) for layer in layers)
        return self.notation.arranger.by_stage(part for part in parts if part.size != 0)

    def of_layer(self, layer: Layer, size: Dim) -> str:
        if isinstance(size, int):
            return number(size)
        from symcount.ledger.formulas import part_of

        return self.notation.form(self.notation.arranger.by_stage([part_of(layer, size)]))

    def amount(self, row: Row, metric: str) -> str:
        size = getattr(row.cost, metric)
        if size == 0:
            return "?" if metric == "macs" and is_stuck(row) else ""
        if isinstance(size, int):
            return number(size)
        return self.notation.form(self.form(row.layers, metric))

    def size(self, size: Dim) -> str:
        return self.notation.form(self.notation.arranger.by_stage([Part(size)]))

    def further(self, position: int) -> list[str]:
        """The entries of one row in the columns of the further metrics."""
        sizes = (metric.by_row[position] for metric in self.columns)
        return ["" if size == 0 else self.size(size) for size in sizes]

    def share(self, row: Row, metric: str) -> str:
        return percent(share(getattr(row.cost, metric), getattr(self.ledger.totals, metric)))

    def _as_factor(self, size: Dim) -> Form:
        form = self.notation.arranger.factored(size)
        return Form((Term(1, ((form, 1),)),)) if len(form.terms) > 1 else form

    def factor(self, size: Dim) -> str:
        if isinstance(size, int):
            return str(size)
        form = self.notation.arranger.factored(size)
        is_plain = len(form.terms) == 1 and form.terms[0].coefficient.denominator == 1
        return self.notation.form(form) if is_plain else self.notation.factor(form)

    def shape(self, shape: Shape) -> str:
        return "×".join(map(self.factor, shape)) or "scalar"

    def output(self, row: Row) -> str:
        if row.shape is None:
            return "?" if is_stuck(row) else ""
        return self.shape(row.shape)

    def times(self, row: Row) -> str:
        return "" if row.times == 1 else f"×{self.factor(row.times)}"
