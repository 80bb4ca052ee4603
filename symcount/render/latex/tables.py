"""booktabs tables that keep inside the page, whatever their cells hold."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from symcount.render.latex.page import Page
from symcount.render.latex.widths import width

# The ems that a line holds in each size, for each em at the normal size.
_SIZES = (("", 1.0), (r"\small", 1.08), (r"\footnotesize", 1.18))
_BOTH_COLUMNS = 43.0  # ems
_GAP = 0.9  # ems between columns
_NARROWEST = 8.5  # ems; what `breakable` leaves unbroken fits in this
_FLOAT_LINES = 34  # a table with more runs over pages
RULE = r"\midrule"
SPACE = r"\addlinespace"


class Cell(NamedTuple):
    """Its LaTeX on one line, and with places to break, for a column that is too narrow for it."""

    whole: str
    breakable: str

    @classmethod
    def of(cls, write: Callable[[str, bool], str], text: str) -> "Cell":
        return cls(write(text, False), write(text, True))


class Heading(NamedTuple):
    """A row that spans the table."""

    source: str


Line = Sequence[Cell | str] | Heading | str  # a row, or RULE or SPACE


class _Layout(NamedTuple):
    size: str
    room: float
    natural: list[float]
    widths: list[float]

    def wraps(self, column: int) -> bool:
        return self.widths[column] < self.natural[column]


def _rows(lines: Sequence[Line]) -> Iterator[list[Cell]]:
    for line in lines:
        if not isinstance(line, str | Heading):
            yield [Cell(cell, cell) if isinstance(cell, str) else cell for cell in line]


def _capped(natural: list[float], room: float) -> list[float]:
    """Narrow columns keep their width; the others share what is left, more to the wider."""
    wide = set(range(len(natural)))
    while wide:
        left = room - sum(own for c, own in enumerate(natural) if c not in wide)
        weights = sum(natural[c] ** 0.25 for c in wide)
        shares = {c: left * natural[c] ** 0.25 / weights for c in wide}
        fitting = {c for c in wide if natural[c] <= max(shares[c], _NARROWEST)}
        if not fitting:
            return [shares.get(c, own) for c, own in enumerate(natural)]
        wide -= fitting
    return natural


def _layout(lines: Sequence[Line], line: float) -> _Layout:
    columns = zip(*_rows(lines), strict=True)
    natural = [max(width(cell) for cell in {c.whole for c in column}) for column in columns]
    gaps = _GAP * (len(natural) - 1)
    fitting = (size for size in _SIZES if sum(natural) + gaps <= line * size[1])
    size, factor = next(fitting, _SIZES[-1])
    room = line * factor - gaps
    return _Layout(size, room, natural, _capped(natural, room))


def _preamble(layout: _Layout, align: str, *, fixed: bool) -> str:
    """Columns that wrap take their shares of what the real line leaves."""
    wrapping = sum(own for c, own in enumerate(layout.widths) if layout.wraps(c))
    taken = sum(layout.widths) - wrapping + _GAP * (len(align) - 1)

    def column(c: int) -> str:
        side = "l" if align[c] == "<" else "r"
        if not layout.wraps(c):
            return f"w{{{side}}}{{{layout.widths[c]:.2f}em}}" if fixed else side
        ragged = r"\raggedright\hangindent1.5em" if side == "l" else r"\raggedleft"
        share = math.floor(100 * layout.widths[c] / wrapping)
        left = rf"\dimexpr(\linewidth-{taken + 0.1:.1f}em)" + f"*{share}/100" * (share < 100)
        return rf">{{{ragged}\arraybackslash}}p{{{left}}}"

    return "@{}" + "".join(map(column, range(len(align)))) + "@{}"


def _source(line: Line, layout: _Layout) -> tuple[str, int]:
    """A row's LaTeX, and about how many lines it takes."""
    if isinstance(line, str):
        return line, 0
    if isinstance(line, Heading):
        return rf"\multicolumn{{{len(layout.widths)}}}{{@{{}}l}}{{{line.source}}} \\", 1
    (row,) = _rows([line])
    cells = [
        cell.breakable if layout.wraps(c) and width(cell.whole) > layout.widths[c] else cell.whole
        for c, cell in enumerate(row)
    ]
    wrapped = (width(cell) / layout.widths[c] for c, cell in enumerate(cells) if layout.wraps(c))
    return " & ".join(cells) + r" \\", math.ceil(1.2 * max(wrapped, default=0.0)) or 1


def _pages(rows: Sequence[tuple[str, int]]) -> list[list[str]]:
    pages: list[list[str]] = [[]]
    filled = 0
    for source, height in rows:
        if filled + height > _FLOAT_LINES and filled:
            pages.append([])
            filled = 0
        pages[-1].append(source)
        filled += height
    return pages


def table(
    header: Sequence[Cell | str], lines: Sequence[Line], align: str, page: Page, caption: str = ""
) -> str:
    """With a caption it floats, or runs over pages; without one it stays where it is put."""
    spans_columns = page.columns == 2 and bool(caption)
    layout = _layout([header, *lines], _BOTH_COLUMNS if spans_columns else page.line)
    setup = rf"{layout.size}\setlength{{\tabcolsep}}{{{_GAP / 2}em}}"
    head = [r"\toprule", _source(header, layout)[0], RULE]
    pages = _pages([_source(line, layout) for line in lines])
    runs_on = len(pages) > 1 and bool(caption) and not spans_columns
    columns = _preamble(layout, align, fixed=runs_on)  # or a longtable needs two runs of LaTeX
    if runs_on:
        return _long(setup, columns, head, [row for rows in pages for row in rows], caption)
    parts = []
    for number, rows in enumerate(pages):
        tabular = [rf"\begin{{tabular}}{{{columns}}}", *head, *rows, r"\bottomrule"]
        tabular.append(r"\end{tabular}")
        if not caption:
            parts += [rf"\begin{{center}}{setup}", *tabular, r"\end{center}"]
            continue
        kind = "table*" if spans_columns else "table"
        title = r"\tablename~\thetable, continued.\par" if number else _caption(caption)
        parts += [rf"\begin{{{kind}}}[htbp]", r"\centering", title, rf"\smallskip{setup}"]
        parts += [*tabular, rf"\end{{{kind}}}"]
    return "\n".join(parts)


def _caption(text: str) -> str:
    return rf"\sloppy\caption{{{text}}}"


def _long(setup: str, columns: str, head: list[str], rows: list[str], caption: str) -> str:
    title = rf"\caption{{{caption}}} \\"
    lines = [
        rf"\begingroup\sloppy{setup}\setlength{{\LTcapwidth}}{{\linewidth}}",
        rf"\begin{{longtable}}{{{columns}}}",
        *(title, *head, r"\endfirsthead"),
        *(*head, r"\endhead"),
        *(head[1].removesuffix(r"\\") + r"\kill", r"\bottomrule", r"\endfoot"),
        *rows,
        r"\end{longtable}",
        r"\endgroup",
    ]
    return "\n".join(lines)
