"""The type size and the column widths at which a table fits the page."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from symcount.render.latex.widths import width

GAP = 0.9  # ems between columns
# The ems that a line holds in each size, for each em at the normal size.
_SIZES = (("", 1.0), (r"\small", 1.08), (r"\footnotesize", 1.18), (r"\scriptsize", 1.3))
_HANGING = 1.5  # ems by which a cell's later lines are indented
_NARROWEST = 8.0  # ems, for a column that wraps
_BREAKS_IN_MATH = re.compile(r"\\allowbreak|\\penalty999|(?<=\+) ")
_BREAKS_IN_TEXT = re.compile(r"\\allowbreak| ")


class Cell(NamedTuple):
    """Its LaTeX on one line, and with places to break, for a column that is too narrow for it."""

    whole: str
    breakable: str

    @classmethod
    def of(cls, write: Callable[[str, bool], str], text: str) -> "Cell":
        return cls(write(text, False), write(text, True))

    def widest_piece(self) -> float:
        in_math = bool(re.fullmatch(r"\$[^$]*\$", self.breakable))
        pieces = (_BREAKS_IN_MATH if in_math else _BREAKS_IN_TEXT).split(self.breakable)
        return max(width(piece.strip("$"), in_math) for piece in pieces)


class Layout(NamedTuple):
    size: str
    natural: Sequence[float]
    widths: Sequence[float]

    def wraps(self, column: int) -> bool:
        return self.widths[column] < self.natural[column]

    def source(self, row: Sequence[Cell]) -> tuple[str, int]:
        """A row's LaTeX, and about how many lines it takes."""
        cells, lines = [], 1
        for column, cell in enumerate(row):
            needed = width(cell.whole) / self.widths[column] if self.wraps(column) else 0
            cells.append(cell.breakable if needed > 0.98 else cell.whole)
            lines = max(lines, math.ceil(1.4 * needed) if needed > 1 else 1)
        return " & ".join(cells) + r" \\", lines

    def preamble(self, align: str, *, fixed: bool) -> str:
        """Columns that wrap take their shares of what the real line leaves."""
        wrapping = sum(own for c, own in enumerate(self.widths) if self.wraps(c))
        taken = sum(self.widths) - wrapping + GAP * (len(align) - 1)

        def column(c: int) -> str:
            side = "l" if align[c] == "<" else "r"
            if not self.wraps(c):
                return f"w{{{side}}}{{{self.widths[c]:.2f}em}}" if fixed else side
            ragged = rf"\raggedright\hangindent{_HANGING}em" if side == "l" else r"\raggedleft"
            share = math.floor(100 * self.widths[c] / wrapping)
            left = rf"\dimexpr(\linewidth-{taken + 0.1:.1f}em)" + f"*{share}/100" * (share < 100)
            return rf">{{{ragged}\arraybackslash}}p{{{left}}}"

        return "@{}" + "".join(map(column, range(len(align)))) + "@{}"


def _shared_out(least: Sequence[float], natural: Sequence[float], room: float) -> list[float]:
    """The columns that lack least get all that they lack, and the others share the rest."""
    widths, spare = list(least), room - sum(least)
    order = sorted(range(len(least)), key=lambda c: natural[c] - least[c])
    for done, c in enumerate(order):
        fair = spare / (len(order) - done)
        widths[c] = natural[c] if natural[c] - least[c] <= fair else least[c] + fair
        spare -= widths[c] - least[c]
    return widths


def layout(rows: Iterable[Sequence[Cell]], line: float, *, small: bool) -> Layout | None:
    """`None` if there are too many columns for a line of so many ems."""
    columns = list(map(set, zip(*rows, strict=True)))
    natural = [max(width(cell.whole) for cell in column) for column in columns]
    gaps = GAP * (len(natural) - 1)
    for size, factor in _SIZES[-2:] if small else _SIZES:
        if sum(natural) + gaps <= line * factor:
            return Layout(size, natural, natural)
    pieces = (max(map(Cell.widest_piece, column)) + _HANGING + 0.4 for column in columns)
    least = [min(own, max(piece, _NARROWEST)) for own, piece in zip(natural, pieces, strict=True)]
    for size, factor in _SIZES[-2:]:
        room = line * factor - gaps
        if sum(least) <= room or (len(columns) <= 2 and size == _SIZES[-1][0]):
            return Layout(size, natural, _shared_out(least, natural, room))
    return None
