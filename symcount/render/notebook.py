"""Ledgers and formulas as a notebook shows them."""

from collections.abc import Sequence
from html import escape

from symcount.ledger.formulas import Formulas
from symcount.ledger.ledger import Ledger
from symcount.ledger.rows import rows
from symcount.render import text
from symcount.render.cells import Cells
from symcount.render.formulas import equations, explanation, with_layers
from symcount.render.latex.page import notebook_math
from symcount.render.ledger import closing, facts, grid


def _row(tag: str, cells: Sequence[str], align: str) -> str:
    sides = ("left" if side == "<" else "right" for side in align)
    written = (
        f'<{tag} style="text-align: {side}">{escape(text.printable(cell))}</{tag}>'
        for cell, side in zip(cells, sides, strict=True)
    )
    return f"<tr>{''.join(written)}</tr>"


def ledger_html(ledger: Ledger) -> str:
    shown = rows(ledger)
    cells = Cells(ledger, shown)
    header, body, align = grid(cells, shown)
    lines = [
        '<div class="tex2jax_ignore mathjax_ignore">',  # dollar signs in names are not math
        f"<table><thead>{_row('th', header, align)}</thead><tbody>",
        *(_row("td", row, align) for row in body),
        "</tbody></table><table><tbody>",
        *(_row("td", fact, "<<") for fact in facts(cells)),
        "</tbody></table>",
        *(f"<p>{escape(text.printable(sentence))}</p>" for sentence in closing(ledger)),
        "</div>",
    ]
    return "\n".join(lines)


def formulas_latex(formulas: Formulas) -> str:
    return notebook_math(equations(formulas), with_layers(formulas).notation)


def formulas_markdown(formulas: Formulas) -> str:
    return text.paragraphs([[formulas_latex(formulas)], *explanation(formulas)])
