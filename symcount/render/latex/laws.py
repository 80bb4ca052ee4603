"""A scaling law, and the difference between two models, in LaTeX."""

import re
from collections.abc import Mapping, Sequence

from symcount.graph import SymbolInfo
from symcount.planning.results import Difference, Law
from symcount.render import differences, scaling, text
from symcount.render.amounts import roles_of
from symcount.render.formulas import Equation, abbreviating
from symcount.render.latex.escape import breakable, escape
from symcount.render.latex.formulas import holds_if, legend
from symcount.render.latex.layout import Cell
from symcount.render.latex.ledger import caveats, name_cell
from symcount.render.latex.notation import Latex
from symcount.render.latex.page import Page, comments, display, paragraph
from symcount.render.latex.tables import Entries, table

_MOST_LISTED = 16


def _notation(symbols: Mapping[str, SymbolInfo], shown: Sequence[Equation], page: Page) -> Latex:
    return abbreviating(Latex(roles_of(symbols), page.for_symbols(symbols).renamed), shown)


def _amount(notation: Latex, entry: str) -> Cell | str:
    """A formula, unless it has words or a unit, as 1.5 GiB does."""
    if match := re.fullmatch(r"(.*) ((?:[KMGT]i)?B)", entry):
        return f"{notation.inline(match[1])}~{match[2]}"
    if re.search(r"[a-z] [a-z]", entry):
        return notation.sentence(entry)
    return Cell.of(notation.inline, entry)


def _sentence(notation: Latex, line: str) -> str:
    """Words, and the equation that may end them."""
    match = re.fullmatch(r"(.* )(\w+ = .*)", line)
    if match is None:
        return notation.sentence(line)
    return f"{notation.sentence(match[1].rstrip())} {notation.in_sentence(match[2])}"


def law_as_latex(law: Law, page: Page) -> str:
    symbols, shown = law.ledger.symbols, scaling.law_equations(law)
    notation = _notation(symbols, shown, page)
    header, body, align = scaling.exponent_table(law)
    titles: Entries = [
        f"${notation.symbol(name)}$" if name in symbols else escape(name) for name in header
    ]
    rows: list[Entries] = [
        [name_cell(title), *(_amount(notation, entry) for entry in rest)] for title, *rest in body
    ]
    sizes = [notation.inline(f"{n} = {text.size_value(size)}") for n, size in law.point.items()]
    point = f" at {text.listed(sizes)}" if 0 < len(sizes) <= _MOST_LISTED else ""
    name = breakable(text.short_title(law.ledger.network.name))
    caption = (
        rf"Costs of {name}{point}, and the local exponent $\partial\log y/\partial\log x$ "
        "of each cost $y$ in each size $x$."
    )
    lines = (scaling.crossover_line(found, law) for found in law.crossovers)
    crossovers = [rf"{_sentence(notation, line[0].upper() + line[1:])}.\par" for line in lines]
    blocks = [
        comments(law.notes),
        display(shown, notation, page),
        legend(symbols, notation, page),
        paragraph([*crossovers, *holds_if(law.ledger.conditions, notation), *caveats(law.ledger)]),
        table(titles, rows, align, page, caption),
    ]
    return page.document(blocks)


def _changed_layers(difference: Difference, notation: Latex, page: Page, pair: str) -> str:
    if not difference.layers:
        return ""
    header, body, align = differences.layer_table(difference)
    rows = [
        [
            name_cell(entry) if side == "<" else _amount(notation, entry)
            for entry, side in zip(row, align, strict=True)
        ]
        for row in body
    ]
    some = len(body) < len(difference.layers)
    which = f"The {len(body)} largest of {len(difference.layers):,} changes" if some else "Changes"
    return table(list(map(name_cell, header)), rows, align, page, f"{which} by layer, {pair}.")


def difference_as_latex(difference: Difference, page: Page) -> str:
    shown = differences.difference_equations(difference)
    notation = _notation(difference.symbols, shown, page)
    header, body, align = differences.totals_table(difference)
    rows: list[Entries] = [
        [name_cell(title), *(_amount(notation, entry) for entry in rest)] for title, *rest in body
    ]
    pair = f"from {breakable(header[1])} to {breakable(header[2])}"
    blocks = [
        comments(difference.notes),
        table(list(map(name_cell, header)), rows, align, page, f"Change in the totals, {pair}."),
        display(shown, notation, page) if shown else "",
        legend(difference.symbols, notation, page) if shown else "",
        paragraph([sentence for ledger in difference.ledgers for sentence in caveats(ledger)]),
        _changed_layers(difference, notation, page, pair),
    ]
    return page.document(blocks)
