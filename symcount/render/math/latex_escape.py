"""Any text as LaTeX that prints it. Nothing in the text can become a command."""

import re
import unicodedata

from symcount.render.math.latex_widths import CHARACTER, width
from symcount.render.math.subscripts import GREEK
from symcount.render.text import printable

SUPERSCRIPTS = dict(zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-", strict=True))
MATH = {
    **{letter: f"\\{name} " for name, letter in GREEK.items()},
    "⌈": r"\lceil ",
    "⌉": r"\rceil ",
    "⌊": r"\lfloor ",
    "⌋": r"\rfloor ",
    "−": "-",
    "≥": r"\geq ",
    "≤": r"\leq ",
    "≈": r"\approx ",
    "∼": r"\sim ",
    "∝": r"\propto ",
    "×": r"\times ",
    "·": r"\cdot ",
    "→": r"\to ",
    "±": r"\pm ",
    "∞": r"\infty ",
}
# pdflatex has no glyph for most scripts, so these print as their code points unless redefined.
CHARACTER_DEFINITION = rf"\providecommand{{{CHARACTER}}}[2]{{{{\scriptsize[U+#1]}}}}"
_TEXT = {
    **{char: f"\\{char}" for char in "#$%&_{}"},
    **{char: rf"\texttt{{\char{ord(char)}}}" for char in '"^~'},
    **{char: f"{{{char}}}" for char in "[]*`"},
    "\\": r"\textbackslash{}",
    "<": "$<$",
    ">": "$>$",
    "|": r"\textbar{}",
    "–": "--",
    "—": "---",
    "…": r"\dots{}",
    "µ": r"$\mu$",
    "∂": r"$\partial$",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "æ": r"\ae{}",
    **{char: f"${command.strip()}$" for char, command in MATH.items()},
    **{char: f"$^{{{digit}}}$" for char, digit in SUPERSCRIPTS.items()},
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_WIDEST_PIECE = 6.5  # ems without a place to break
_BREAK = r"\allowbreak{}"
LAST_RESORT = r"\penalty999 "  # TeX would rather break after a plus sign
# A break between two hyphens or quotes stays, as it keeps them from making a ligature.
_BREAKS = re.compile(r"\\allowbreak(?:\{\}(?![-'])| )|\\penalty999 ")


def _character(char: str) -> str:
    if char.isascii() or char in _TEXT:
        return _TEXT.get(char, char)
    apart = unicodedata.normalize("NFD", char)
    if re.fullmatch("[A-Za-z].", apart) and apart[1] in _ACCENTS:
        return f"\\{_ACCENTS[apart[1]]}{{{apart[0]}}}"
    return f"{CHARACTER}{{{ord(char):04X}}}{{{char}}}{_BREAK}"


def escape(text: str) -> str:
    apart = re.split(r"(?<=-)(?=-)|(?<=')(?=')", printable(text))  # or they would make a ligature
    return "{}".join("".join(map(_character, piece)) for piece in apart)


def _pieces(word: str) -> list[str]:
    if len(word) <= 1 or width(escape(word)) <= _WIDEST_PIECE:
        return [word]
    parts = re.findall(r"[^./_]+[./_]*|[./_]+", word)
    if len(parts) == 1:
        parts = [word[: len(word) // 2], word[len(word) // 2 :]]
    return [piece for part in parts for piece in _pieces(part)]


def _breakable_word(word: str) -> str:
    if re.fullmatch(
        r"[(+−]?[\d,]{1,20}[.)]*|[a-z-]{1,24}[,.:;]?", word
    ):  # a number or a plain word
        return escape(word)
    return _BREAK.join(map(escape, _pieces(word)))


def breakable(text: str) -> str:
    """As `escape`, and a long name may break after a dot, a slash or an underscore."""
    return " ".join(map(_breakable_word, printable(text).split(" ")))


def without_breaks(source: str) -> str:
    return _BREAKS.sub("", source)


def comment(text: str) -> str:
    return "% " + printable(text).replace("\\", "\\textbackslash ")
