"""Formulas in LaTeX: displayed, from their forms, and inside a line, from their plain text."""

import re
from collections.abc import Mapping

from symcount.dims import Condition
from symcount.render.latex.escape import MATH, SUPERSCRIPTS, breakable, escape
from symcount.render.latex.widths import math_width
from symcount.render.math.line_breaking import Breakable, kept_together, unbroken
from symcount.render.math.subscripts import GREEK, NAME, base_and_subscript

_BRACKETS = {"floor": (r"\lfloor", r"\rfloor"), "ceiling": (r"\lceil", r"\rceil")}
_UNBREAKABLE = 11  # ems: up to here a fraction is stacked and brackets stretch, all on one line
_LONGEST_NUMBER = 20  # characters on one line of a table
_LAST_RESORT = r"\penalty999 "  # TeX would rather break after a plus sign
_TOKENS = re.compile(
    rf"(?P<name>{NAME.pattern})|(?P<number>\d+(?:,\d\d\d)*(?:\.\d+)?)"
    rf"|(?P<power>[{''.join(SUPERSCRIPTS)}]+)|(?P<tower>\^)|."
)
_IN_LINE = {**MATH, "×": r"{\times}", "%": r"\%", "<": "{<}"} | {char: char for char in "+-=/(), "}


def typeset_name(name: str) -> str:
    base, subscript = base_and_subscript(name)
    if base in GREEK:
        base = f"\\{base}"
    elif len(base) > 1 or not base.isalpha():
        base = rf"\mathit{{{escape(base)}}}"
    if len(subscript) > 1 and not subscript.isdigit():
        return rf"{base}_\mathrm{{{escape(subscript)}}}"
    if len(subscript) == 1 and subscript.isalnum():
        return f"{base}_{subscript}"
    return f"{base}_{{{escape(subscript)}}}" if subscript else base


class Latex(Breakable):
    """`renamed` gives a symbol another name, or LaTeX of the user's own."""

    times = r"\,"
    minus = "-"
    separator = "{,}"

    def __init__(
        self, roles: Mapping[str, str] | None = None, renamed: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(roles)
        self.renamed = renamed or {}

    def symbol(self, name: str) -> str:
        new = self.renamed.get(name)
        return typeset_name(new or name) if new is None or NAME.fullmatch(new) else new

    def _between(self, left: str, text: str, right: str) -> str:
        gap = " " if left != "(" else ""
        if math_width(unbroken(text)) > _UNBREAKABLE:
            size = "Big" if r"\frac" in text else "big"
            return rf"\{size}l{left}{gap}{text}\{size}r{right}"
        if r"\frac" in text:
            return rf"\left{left}{gap}{unbroken(text)}\right{right}"
        return f"{left}{gap}{kept_together(text)}{right}"

    def group(self, text: str) -> str:
        return self._between("(", text, ")")

    def power(self, base: str, exponent: int) -> str:
        base = f"{{{base}}}" if "^" in base and not base.endswith((")", "ceil", "floor")) else base
        return f"{base}^{exponent}" if exponent < 10 else f"{base}^{{{exponent}}}"

    def fraction(self, above: list[str], below: list[str]) -> str:
        if len(above) > 1 and _is_number(below):
            leading = above[:1] if _is_number(above[:1]) else []
            return self.product([self.fraction(leading or ["1"], below), *above[len(leading) :]])
        top, bottom = (_without_brackets(unbroken(self.product(side))) for side in (above, below))
        if max(math_width(top), math_width(bottom)) <= _UNBREAKABLE:
            return rf"\frac{{{top}}}{{{bottom}}}"
        return super().fraction(above, below)

    def call(self, function: str, args: list[str]) -> str:
        if function in _BRACKETS:
            left, right = _BRACKETS[function]
            return self._between(left, args[0], right)
        if function == "power":
            base = args[0] if args[0].isalnum() else self.group(args[0])
            return f"{base}^{{{unbroken(args[1])}}}"
        return "\\" + super().call(function, args)

    def _token(self, match: re.Match[str], may_break: bool) -> str:
        token = match[0]
        if match["name"]:
            return f"\\{token}" if token in ("max", "min") else self.symbol(token)
        if match["number"]:
            is_long = may_break and len(token) > _LONGEST_NUMBER
            return token.replace(",", r"{,}\allowbreak " if is_long else self.separator)
        if match["power"]:
            exponent = "".join(SUPERSCRIPTS[char] for char in token)
            return f"^{exponent}" if len(exponent) == 1 else f"^{{{exponent}}}"
        if match["tower"]:
            return r"\mathbin{\uparrow}"
        written = self.times if token == "·" else _IN_LINE.get(token, rf"\text{{{escape(token)}}}")
        return written + _LAST_RESORT if may_break and token in "·×," else written

    def inline(self, plain: str, may_break: bool = False) -> str:
        """A formula as the terminal shows it, such as 64×⌈H/2⌉, between dollar signs."""
        if not plain or re.fullmatch(rf"[\d,.]{{1,{_LONGEST_NUMBER}}}", plain):
            return plain
        source = _TOKENS.sub(lambda match: self._token(match, may_break), plain)
        return f"${' '.join(source.split())}$"

    def in_sentence(self, plain: str) -> str:
        return self.inline(plain, may_break=len(plain) > _LONGEST_NUMBER)

    def condition(self, condition: Condition) -> str:
        left, relation, right = condition
        if relation == "divides":
            return f"{self.in_sentence(str(left))} divides {self.in_sentence(str(right))}"
        return self.in_sentence(str(condition))

    def sentence(self, text: str) -> str:
        """Plain words, in which a symbol that stands alone is set as math."""
        known = self.arranger.roles

        def word(piece: str) -> str:
            formula = piece.rstrip(",.;:")
            name = formula.rstrip("".join(SUPERSCRIPTS))
            is_symbol = name in known and (
                name in self.renamed or not name.islower() or len(name) < 2
            )
            if is_symbol and name not in ("a", "A"):
                return self.inline(formula) + piece[len(formula) :]
            return breakable(piece)

        return " ".join(map(word, text.split(" ")))


def _is_number(factors: list[str]) -> bool:
    return bool(re.fullmatch(r"[\d{,}]+", " ".join(factors)))


def _without_brackets(text: str) -> str:
    """A sum needs none above or below a fraction's bar."""
    match = re.fullmatch(r"\(([^()]*)\)", text)
    return match[1] if match else text
