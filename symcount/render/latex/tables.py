"""booktabs tables that keep inside the page, whatever their cells hold."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from symcount.render.latex.layout import GAP, Cell, Layout, layout
from symcount.render.latex.page import Page

_BOTH_COLUMNS = 43.0  # ems
_TALL = 24  # lines; a table with more is set small
_MOST_LINES = 34  # in a float; a table with more runs over pages
_MOST_LINES_ACROSS = 48  # two-column pages have smaller type
RULE = r"\midrule"
SPACE = r"\addlinespace"


class Heading(NamedTuple):
    """A row that spans the table."""

    source: str


Entries = list[Cell | str]
Line = Entries | Heading | str  # a row, or RULE or SPACE


def _cells(row: Entries) -> list[Cell]:
    return [Cell(cell, cell) if isinstance(cell, str) else cell for cell in row]


def _source(line: Line, fitted: Layout) -> tuple[str, float]:
    """A line's LaTeX, and its height in rows."""
    if isinstance(line, str):
        return line, 0.5
    if isinstance(line, Heading):
        return rf"\multicolumn{{{len(fitted.widths)}}}{{@{{}}l}}{{{line.source}}} \\*", 1
    return fitted.source(_cells(line))


def _pages(lines: Sequence[tuple[str, float]], most: int) -> list[list[str]]:
    """Of about equal height. A page ends on a row, never on a heading, a rule or a space."""
    total = sum(height for _, height in lines)
    each = total / (math.ceil(total / most) or 1)
    pages: list[list[str]] = [[]]
    filled = 0.0
    for source, height in lines:
        if filled >= each * len(pages) and pages[-1][-1].endswith(r"\\"):
            pages.append([])
        pages[-1].append(source)
        filled += height
    return pages


def table(header: Entries, lines: Sequence[Line], align: str, page: Page, caption: str = "") -> str:
    """With a caption it floats, or runs over pages; without one it stays where it is put."""
    spans_columns = page.columns == 2 and bool(caption)
    rows = (_cells(line) for line in (header, *lines) if isinstance(line, list))
    fitted = layout(rows, _BOTH_COLUMNS if spans_columns else page.line, small=len(lines) > _TALL)
    if fitted is None:
        return _in_halves(header, lines, align, page, caption)
    setup = rf"{fitted.size}\setlength{{\tabcolsep}}{{{GAP / 2}em}}"
    titles = _source(header, fitted)[0]
    most = _MOST_LINES_ACROSS if spans_columns else _MOST_LINES
    pages = _pages([_source(line, fitted) for line in lines], most)
    if len(pages) > 1 and caption and not spans_columns:
        columns = fitted.preamble(align, fixed=True)  # or it would take two runs of LaTeX
        return _long(setup, columns, titles, [row for rows in pages for row in rows], caption)
    opening = [rf"\begin{{tabular}}{{{fitted.preamble(align, fixed=False)}}}", r"\toprule", titles]
    kind = "center" if not caption else "table*" if spans_columns else "table"
    parts = []
    for number, body in enumerate(pages):
        title = r"\tablename~\thetable, continued.\par" if number else rf"\caption{{{caption}}}"
        front = [rf"\begin{{{kind}}}[htbp]\centering\sloppy", title, rf"\smallskip{setup}"]
        parts += front if caption else [rf"\begin{{center}}{setup}"]
        parts += [*opening, RULE, *body, r"\bottomrule", r"\end{tabular}", rf"\end{{{kind}}}"]
    return "\n".join(parts)


def _in_halves(header: Entries, lines: Sequence[Line], align: str, page: Page, caption: str) -> str:
    """Two tables, each with the first column and half of the others."""
    middle = (len(header) + 1) // 2

    def half(kept: slice, title: str) -> str:
        own = [[row[0], *row[kept]] if isinstance(row, list) else row for row in lines]
        return table([header[0], *header[kept]], own, align[0] + align[kept], page, title)

    further = caption and "Further columns of the table before."
    return f"{half(slice(1, middle), caption)}\n\n{half(slice(middle, None), further)}"


def _long(setup: str, columns: str, titles: str, rows: list[str], caption: str) -> str:
    head = [r"\toprule", titles, RULE]
    lines = [
        rf"\begingroup\sloppy{setup}\setlength{{\LTcapwidth}}{{\linewidth}}",
        rf"\begin{{longtable}}{{{columns}}}",
        *(rf"\caption{{{caption}}} \\", *head, r"\endfirsthead"),
        *(*head, r"\endhead"),
        *(titles.removesuffix(r"\\") + r"\kill", r"\bottomrule", r"\endfoot"),
        *rows,
        r"\end{longtable}",
        r"\endgroup",
    ]
    return "\n".join(lines)
