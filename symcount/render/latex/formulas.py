"""A model's closed forms in LaTeX, and the table that compares those of several."""

from collections.abc import Mapping, Sequence

from symcount.dims import Condition
from symcount.graph import SymbolInfo
from symcount.ledger.formulas import Formulas
from symcount.ledger.rows import Row
from symcount.render import comparison, text
from symcount.render.formulas import (
    assumes_batch,
    declared_values,
    equations,
    value_of,
    with_layers,
)
from symcount.render.latex.escape import breakable, escape
from symcount.render.latex.layout import Cell
from symcount.render.latex.ledger import caveats, ledger_table
from symcount.render.latex.notation import Latex
from symcount.render.latex.page import LONGEST_SYMBOL, Page, comments, display, paragraph
from symcount.render.latex.tables import Entries, table

_ROLES = {"batch": "batch size", "sequence": "sequence length", "data": "size that the data sets"}


def meaning_of(info: SymbolInfo) -> str:
    """An axis of an ONNX input is described by its place, which needs its role to make sense."""
    role = _ROLES.get(info.role, info.role)
    if info.meaning.startswith("axis "):
        return f"{role} ({info.meaning})"
    return info.meaning or role


def _described(name: str, info: SymbolInfo, notation: Latex) -> str:
    own_name = f", {breakable(name)}" if len(name) > LONGEST_SYMBOL else ""
    return notation.sentence(meaning_of(info)) + own_name


def legend(symbols: Mapping[str, SymbolInfo], notation: Latex, page: Page) -> str:
    if not symbols:
        return ""
    values = list(map(value_of, symbols.values()))
    rows: list[Entries] = [
        [f"${notation.symbol(name)}$", _described(name, info, notation)]
        for name, info in symbols.items()
    ]
    if not any(values):
        return table(["Symbol", "Meaning"], rows, "<<", page)
    for row, value in zip(rows, values, strict=True):
        row.append(Cell.of(notation.inline, value))
    return table(["Symbol", "Meaning", "Value"], rows, "<<>", page)


def holds_if(conditions: Sequence[Condition], notation: Latex) -> list[str]:
    listed = text.listed(list(map(notation.condition, conditions)))
    return [f"The formulas hold if {listed}."] if conditions else []


def _at_own_values(formulas: Formulas, notation: Latex) -> list[str]:
    amounts = [
        f"{notation.in_sentence(amount)} {escape(title.replace('params', 'parameters'))}"
        for title, amount in declared_values(formulas).items()
    ]
    batch = " and a batch of~1" if assumes_batch(formulas) else ""
    return [f"The values above{batch} give {text.listed(amounts)}."] if amounts else []


def as_latex(formulas: Formulas, page: Page, rows: Sequence[Row] = ()) -> str:
    """The equations, their legend and their conditions; with `rows`, a table by layer too."""
    page = page.for_symbols(formulas.symbols)
    ledger, cells = formulas.ledger, with_layers(formulas, rows)
    notation = page.notation(cells.notation)
    title = breakable(text.short_title(ledger.network.name))
    closing = holds_if(formulas.conditions, notation) + _at_own_values(formulas, notation)
    blocks = [
        rf"\section*{{\raggedright {title}}}" if page.standalone else "",
        comments(f"Assumed: {sentence}" for sentence in formulas.assumptions),
        display(equations(formulas), notation, page),
        legend(formulas.symbols, notation, page),
        paragraph(closing + caveats(ledger)),
        ledger_table(cells, rows, page) if rows else "",
    ]
    return page.document(blocks)


def comparison_as_latex(models: Sequence[Formulas], page: Page) -> str:
    symbols = comparison.symbols(models)
    page = page.for_symbols(symbols)
    notation = Latex({name: info.role for name, info in symbols.items()}, page.renamed)
    header, body, align = comparison.grid(models)
    rows: list[Entries] = [
        [breakable(name), *(Cell.of(notation.inline, cell) for cell in cells)]
        for name, *cells in body
    ]
    sentences = list(map(notation.sentence, comparison.caption(models)))
    # The table floats, so what explains it goes in its caption.
    if meanings := [
        f"${notation.symbol(n)}$: {_described(n, s, notation)}" for n, s in symbols.items()
    ]:
        sentences.append("; ".join(meanings) + ".")
    blocks = [
        table(list(map(escape, header)), rows, align, page, " ".join(sentences)),
        paragraph(list(map(notation.sentence, comparison.closing(models)))),
    ]
    return page.document(blocks)
