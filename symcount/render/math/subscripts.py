"""How a symbol's name is typeset: Cin is C with the subscript "in", and alpha is α."""

import re
import unicodedata

NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_LETTERS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
_SUBSCRIPTED = re.compile(
    r"([A-Za-z]+)(\d+)|([A-Za-z])(in|out|kv|ff|model|head)|(?!kv)([A-Zcdfhknr])([a-z])"
)
_MARKED = re.compile(r"(.*?)(′*)([ᵢ₋₀-₉]*)((?:\([\w, −]+\))?)", re.DOTALL)
_INDEX = str.maketrans("ᵢ₋₀₁₂₃₄₅₆₇₈₉", "i-0123456789")


def _spelled(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return name.capitalize() if letter.isupper() else name


GREEK = {_spelled(letter): letter for letter in _LETTERS}


def marks_of(name: str) -> tuple[str, str, str, str]:
    """A name, and the primes, stage index and argument that an outline gave it: block′ᵢ, hw(4)."""
    match = _MARKED.fullmatch(name)
    assert match is not None
    return match[1], match[2], match[3].translate(_INDEX), match[4]


def base_and_subscript(name: str) -> tuple[str, str]:
    """A word such as kv_heads stays whole; a letter takes what follows it as its subscript."""
    base, _, subscript = name.partition("_")
    if (match := _SUBSCRIPTED.fullmatch(base)) and (len(subscript) < 2 or len(base) < 4):
        letter, own = filter(None, match.groups())
        return letter, f"{own},{subscript}" if subscript else own
    if subscript and (len(base) == 1 or base in GREEK or subscript.isdigit()):
        return base, subscript
    return name, ""
