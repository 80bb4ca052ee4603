"""Closed forms for people, with their legend, conditions and assumptions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from symcount.dims import as_number, symbols_of
from symcount.dims.abbreviations import abbreviations
from symcount.dims.forms import Form
from symcount.dims.notation import Notation, Readable
from symcount.graph import SymbolInfo
from symcount.ledger.formulas import Formulas
from symcount.ledger.rows import Row
from symcount.render import text
from symcount.render.cells import Cells
from symcount.render.ledger import remarks, where_lines
from symcount.render.math.line_breaking import Breakable, broken

TITLES = {"params": "params", "macs": "MACs"}
LEGEND = ("Symbol", "Value", "Role", "Meaning")
_SIGNS = {"exact": "=", "smooth": "≈", "leading": "∼"}

AnyNotation = TypeVar("AnyNotation", bound=Notation)


class Equation(NamedTuple):
    title: str
    sign: str
    form: Form


def title_of(metric: str) -> str:
    if metric in TITLES:
        return TITLES[metric]
    from symcount.metrics.registry import METRICS

    return METRICS[metric].title


def equations(formulas: Formulas) -> list[Equation]:
    sign = "≥" if formulas.ledger.uncounted else _SIGNS[formulas.form]
    return [Equation(title_of(m), sign, formula.form) for m, formula in formulas.formulas.items()]


def abbreviating(notation: AnyNotation, shown: Sequence[Equation]) -> AnyNotation:
    """The notation, with names for the long factors that these equations repeat."""
    notation.names = abbreviations((one.form for one in shown), dict(notation.arranger.roles))
    return notation


def equation(title: str, sign: str, form: Form, notation: Notation) -> list[str]:
    """On one line if it fits, else on several."""
    marking = Breakable().named_like(notation)
    front = f"{title} {sign} "
    first, *rest = broken(marking.form(form), text.LINE - len(front))
    return [front + first.text, *(" " * (len(front) - 2 + 3 * n) + line for n, line in rest)]


def equation_lines(shown: Sequence[Equation], roles: Mapping[str, str]) -> list[str]:
    return _aligned(shown, abbreviating(Readable(roles), shown))


def _aligned(shown: Sequence[Equation], notation: Notation) -> list[str]:
    """Aligned at their signs, and followed by their "where" list."""
    width = max(len(one.title) for one in shown)
    lines = [
        line
        for title, sign, form in shown
        for line in equation(title.ljust(width), sign, form, notation)
    ]
    return lines + where_lines(notation)


def value_of(info: SymbolInfo) -> str:
    if info.value is None:
        return ""
    return text.number(info.value) if isinstance(info.value, int) else text.size_value(info.value)


def legend(formulas: Formulas) -> list[list[str]]:
    return [
        [name, value_of(info), info.role, info.meaning] for name, info in formulas.symbols.items()
    ]


def declared_values(formulas: Formulas) -> dict[str, str]:
    """Each total that the symbols' own values make a number, by its title."""
    known = {title_of(metric): as_number(size) for metric, size in formulas.declared.items()}
    return {
        title: f"{round(number):,}"
        if number > 1000 or number == int(number)
        else f"{float(number):.4g}"
        for title, number in known.items()
        if number is not None and formulas.values
    }


def assumes_batch(formulas: Formulas) -> bool:
    """Whether one of the declared values rests on an open batch being 1."""
    open_ = {
        n for n, role in formulas.roles.items() if role == "batch" and n not in formulas.values
    }
    known = (metric for metric, size in formulas.declared.items() if as_number(size) is not None)
    return not open_.isdisjoint(symbols_of(*(formulas.formulas[metric].size for metric in known)))


def at_own_values(formulas: Formulas) -> list[str]:
    values = ", ".join(f"{title} {number}" for title, number in declared_values(formulas).items())
    batch = " and a batch of 1" if assumes_batch(formulas) else ""
    return [f"At these values{batch}: {values}."] if values else []


def _closing(formulas: Formulas) -> list[str]:
    conditions = ", ".join(map(str, formulas.conditions))
    holds = [f"Holds if {conditions}."] if conditions else []
    return holds + at_own_values(formulas) + remarks(formulas.ledger)


def with_layers(formulas: Formulas, rows: Sequence[Row] = ()) -> Cells:
    """Cells whose notation serves the equations too, so that a name means the same in both."""
    return Cells(formulas.ledger, rows, beside=[one.form for one in equations(formulas)])


def _by_layer(cells: Cells, rows: Sequence[Row]) -> tuple[list[str], list[list[str]], str]:
    body = [
        [row.name, cells.times(row), cells.output(row), *(cells.amount(row, m) for m in TITLES)]
        for row in rows
    ]
    header = ["Layer", "Times", "Output", "Parameters", "MACs"]
    return text.without_empty_columns(header, body, "<><<<")


def as_text(formulas: Formulas, rows: Sequence[Row] = ()) -> str:
    symbols, cells = legend(formulas), with_layers(formulas, rows)
    assumed = [text.wrapped(sentence, "- ") for sentence in formulas.assumptions]
    blocks = [
        _aligned(equations(formulas), cells.notation),
        text.table(*_by_layer(cells, rows)) if rows else [],
        text.table(LEGEND, symbols, "<><<") if symbols else [],
        list(map(text.wrapped, _closing(formulas))),
        ["Assumed:", *assumed] if assumed else [],
    ]
    return text.paragraphs(blocks)


def explanation(formulas: Formulas) -> list[list[str]]:
    """What follows the equations, in Markdown."""
    symbols = legend(formulas)
    return [
        text.markdown_table(LEGEND, symbols, "<><<") if symbols else [],
        [f"- {text.markdown_text(line)}" for line in (*_closing(formulas), *formulas.assumptions)],
    ]


def as_markdown(formulas: Formulas, rows: Sequence[Row] = ()) -> str:
    cells = with_layers(formulas, rows)
    blocks = [
        ["```", *_aligned(equations(formulas), cells.notation), "```"],
        text.markdown_table(*_by_layer(cells, rows)) if rows else [],
    ]
    return text.paragraphs(blocks + explanation(formulas))
