"""Large numbers as people type them: 7b, 7e9, 600M, 1,000,000 or 24 GiB."""

import re
from fractions import Fraction

from symcount.errors import SymcountError

_DECIMAL = {"": 0, "k": 3, "m": 6, "g": 9, "b": 9, "t": 12, "p": 15, "e": 18, "z": 21}
_WORDS = {"thousand": "k", "million": "m", "billion": "b", "bn": "b", "trillion": "t"}
_QUANTITY = re.compile(
    r"\+?(?P<digits>(?:\d{1,40}(?:\.\d{0,40})?|\.\d{1,40})(?:e[+-]?\d{1,2})?) ?"
    r"(?P<prefix>thousand|million|billion|bn|trillion|[kmgbtpez]?)(?P<binary>i?)"
    r" ?(?P<unit>b|bytes?|flops?|macs?|params?|parameters?|tokens?)?"
)
_GROUPED = re.compile(r"^[1-9]\d{0,2}(?:[,_ '’]\d{3})+(?![\d,])")


def quantity(given: str | float, *, of_bytes: bool = False) -> Fraction:
    """B is a billion, but a byte where bytes are meant. GB is 10⁹ bytes and GiB 2³⁰."""
    text = " ".join(str(given).lower().split())
    text = _GROUPED.sub(lambda grouped: re.sub(r"\D", "", grouped[0]), text)
    found = _QUANTITY.fullmatch(text)
    if found is None or (found["binary"] and found["prefix"] not in ("k", "m", "g", "t", "p")):
        example = "24GB or 80GiB" if of_bytes else "600M, 7b or 7e9"
        raise SymcountError(f"cannot read {str(given)!r} as an amount; write it like {example}")
    prefix = _WORDS.get(found["prefix"], found["prefix"])
    exponent = 0 if of_bytes and found["prefix"] == "b" else _DECIMAL[prefix]
    unit: int = 1024 ** (exponent // 3) if found["binary"] else 10**exponent
    return Fraction(found["digits"]) * unit
