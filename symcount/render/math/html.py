"""Formulas as HTML. They hold only numbers and the names of symbols, which are identifiers."""

import re
from collections.abc import Sequence
from html import escape

from symcount.dims.notation import Notation
from symcount.render.document import Equation
from symcount.render.math.line_breaking import Breakable, broken
from symcount.render.math.subscripts import GREEK, base_and_subscript

_LINE = 90  # characters; a narrower screen wraps each line again


class Html(Breakable):
    times = "\u2009"

    def symbol(self, name: str) -> str:
        base, subscript = base_and_subscript(name)
        below = f"<sub>{escape(subscript)}</sub>" if subscript else ""
        return f"<var>{escape(GREEK.get(base, base))}</var>{below}"

    def power(self, base: str, exponent: int) -> str:
        return f"{base}<sup>{exponent}</sup>"

    def call(self, function: str, args: list[str]) -> str:
        if function == "power":
            return f"{args[0] if args[0].isdigit() else self.group(args[0])}<sup>{args[1]}</sup>"
        return super().call(function, args)


def _width(markup: str) -> int:
    return len(re.sub("<[^>]*>|\u2009", "", markup))


Typeset = tuple[str, str, list[tuple[int, str]]]  # left side, sign, and each line with its depth


def typeset(shown: Sequence[Equation], like: Notation) -> list[list[Typeset]]:
    """The equations, and their "where" list."""
    notation = Html().named_like(like)

    def lines(marked: str) -> list[tuple[int, str]]:
        pieces = broken(marked, _LINE, _width)
        return [(depth, re.sub("([+−]) ", "\\1\u00a0", text)) for depth, text in pieces]

    return [
        [(escape(title), sign, lines(notation.form(form))) for title, sign, form in shown],
        [(name, "=", lines(meaning)) for name, meaning in notation.definitions()],
    ]
