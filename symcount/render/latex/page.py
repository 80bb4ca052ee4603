"""The page that the LaTeX is made for, its displayed equations, and the document around it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from symcount.dims.names import unused_name
from symcount.dims.notation import Notation
from symcount.errors import SymcountError, unknown_name
from symcount.graph import SymbolInfo
from symcount.render.formulas import Equation
from symcount.render.latex.escape import CHARACTER_DEFINITION, MATH, comment, escape
from symcount.render.latex.notation import Latex
from symcount.render.latex.widths import CHARACTER, math_width
from symcount.render.math.line_breaking import broken

_PACKAGES = r"\usepackage{amsmath,array,booktabs,longtable}"
_SPACED_ALREADY = re.compile(r"(\\right(?:\\r[a-z]+|\)))\\,|\\,(?=\\left)")
_NEXT_LINE = " \\\\\n"
LONGEST_SYMBOL = 18  # characters
_LETTERS = {"batch": "B", "sequence": "S", "resolution": "R", "width": "d", "depth": "L"}
_NOTEBOOK_LINE = 44.0  # ems
_LINES_UNBROKEN = 12  # a longer display may run over the end of a page


class Page(NamedTuple):
    columns: int = 1
    standalone: bool = False
    renamed: Mapping[str, str] = MappingProxyType({})

    @property
    def line(self) -> float:
        """In ems: the narrowest column of the standard classes, at 10 to 12 points."""
        return 32.4 if self.columns == 1 else 22.0

    def notation(self, like: Notation) -> Latex:
        """With the roles and the names of a plain notation."""
        return Latex({}, self.renamed).named_like(like)

    def for_symbols(self, symbols: Mapping[str, SymbolInfo]) -> "Page":
        """Checked, and with a letter for each name that is too long to stand in a formula."""
        self._check(list(symbols))
        renamed = dict(self.renamed)
        for name, info in symbols.items():
            if len(name) > LONGEST_SYMBOL and name not in renamed:
                letter = _LETTERS.get(info.role, "x")
                taken = {*symbols, *renamed.values()}
                renamed[name] = unused_name(letter, taken)
        return self._replace(renamed=renamed)

    def _check(self, known: Sequence[str]) -> None:
        if self.columns not in (1, 2):
            raise SymcountError(f"a page has 1 or 2 columns, not {self.columns}")
        for name in self.renamed:
            if name not in known:
                raise unknown_name("symbol to rename", name, known)
        by_look: dict[str, str] = {}
        for name in known:
            other = by_look.setdefault(Latex({}, self.renamed).symbol(name), name)
            if other != name and (other in self.renamed or name in self.renamed):
                raise SymcountError(f"{other} and {name} would look the same; rename them apart")

    def document(self, blocks: Iterable[str]) -> str:
        """The blocks as a fragment that names its packages, or as a whole document."""
        body = "\n\n".join(filter(None, blocks))
        macros = [CHARACTER_DEFINITION] if CHARACTER in body else []
        if not self.standalone:
            return "\n".join([f"% Needs {_PACKAGES}", *macros, body])
        layout = "[twocolumn]" if self.columns == 2 else ""
        head = [rf"\documentclass{layout}{{article}}", _PACKAGES, *macros, r"\begin{document}"]
        return "\n".join([*head, "", body, "", r"\end{document}"])


def paragraph(sentences: Sequence[str]) -> str:
    """Set loosely, since formulas and names leave few places to break a line."""
    if not sentences:
        return ""
    return "\n".join([r"\begin{flushleft}", *sentences, r"\end{flushleft}"])


def comments(sentences: Iterable[str]) -> str:
    return "\n".join(map(comment, sentences))


Side = tuple[str, str, str]  # left side, sign, and right side with its places to break


def _lines(sides: Sequence[Side], line: float) -> list[str]:
    room = line - max(math_width(left) for left, _, _ in sides) - math_width(r"= \quad")
    lines = []
    for left, sign, right in sides:
        first, *rest = broken(right, room, math_width)
        lines.append(f"  {left} &{MATH.get(sign, sign).strip()} {first.text}")
        for depth, text in rest:
            text = r"\times " + text[2:] if text.startswith(Latex.times) else text
            lines.append("  &" + r"\quad" * (1 + depth) + f" {text}")
    return [_SPACED_ALREADY.sub(r"\1 ", line) for line in lines]


def _aligned(sides: Sequence[Side], page: Page) -> list[str]:
    lines = _lines(sides, page.line)
    environment = [r"\begin{align*}", _NEXT_LINE.join(lines), r"\end{align*}"]
    if len(lines) <= _LINES_UNBROKEN:
        return environment
    return [r"\begingroup\allowdisplaybreaks", *environment, r"\endgroup"]


def _sides(shown: Sequence[Equation], notation: Latex) -> list[Side]:
    return [
        (rf"\text{{{escape(title)}}}", sign, notation.form(form)) for title, sign, form in shown
    ]


def _definitions(notation: Latex) -> list[Side]:
    return [(name, "=", meaning) for name, meaning in notation.definitions()]


def where(notation: Latex, page: Page, opening: str = "where") -> list[str]:
    """The definitions of the notation's names."""
    return [opening, *_aligned(_definitions(notation), page)] if notation.names else []


def display(shown: Sequence[Equation], notation: Latex, page: Page) -> str:
    """Equations aligned at their signs, broken to the column, with their "where" list."""
    return "\n".join(_aligned(_sides(shown, notation), page) + where(notation, page))


def notebook_math(shown: Sequence[Equation], like: Notation) -> str:
    """The same in the one environment that MathJax and KaTeX both know."""
    notation = Latex().named_like(like)
    lines = _lines(_sides(shown, notation) + _definitions(notation), _NOTEBOOK_LINE)
    return "\n".join([r"$$\begin{aligned}", _NEXT_LINE.join(lines), r"\end{aligned}$$"])
