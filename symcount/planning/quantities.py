"""Large numbers as people type them: 7b, 7e9, 600M, 1,000,000, 24 GiB or 100 GFLOPs."""

import re
from fractions import Fraction
from typing import Literal, TypeAlias

from symcount.errors import SymcountError

Unit: TypeAlias = Literal["bytes", "FLOPs", "MACs", "parameters", "tokens", "a plain number"]

_DECIMAL = {"": 0, "k": 3, "m": 6, "g": 9, "b": 9, "t": 12, "p": 15, "e": 18, "z": 21}
_WORDS = {"thousand": "k", "million": "m", "billion": "b", "bn": "b", "trillion": "t"}
_UNITS: dict[str, Unit] = {
    "b": "bytes", "f": "FLOPs", "m": "MACs", "p": "parameters", "t": "tokens",
}  # fmt: skip
_RATES = {("FLOPs", "MACs"): Fraction(1, 2), ("MACs", "FLOPs"): Fraction(2)}
_QUANTITY = re.compile(
    r"\+?(?P<digits>(?:\d{1,40}(?:\.\d{0,40})?|\.\d{1,40})(?:e[+-]?\d{1,2})?) ?"
    r"(?P<prefix>thousand|million|billion|bn|trillion|[kmgbtpez]?)(?P<binary>i?)"
    r" ?(?P<unit>b|bytes?|flops?|macs?|params?|parameters?|tokens?)?"
)
_WITHIN_NUMBER = r"\d{1,3};\d.*|\d{1,3}(,\d{3})+;\d{3}(?![\d.]).*"
_MOST_AMOUNTS = 100
_GROUPED = re.compile(r"^[1-9]\d{0,2}(?:[,_ '’]\d{3})+(?![\d,])")


def quantity(given: str | float, unit: Unit) -> Fraction:
    """The amount in `unit`. Another unit is converted (a MAC is two FLOPs) or refused.

    B is a billion, but a byte where bytes are meant. GB is 10⁹ bytes and GiB 2³⁰.
    """
    text = " ".join(str(given).lower().split())
    text = _GROUPED.sub(lambda grouped: re.sub(r"\D", "", grouped[0]), text)
    found = _QUANTITY.fullmatch(text)
    example = "24GB or 80GiB" if unit == "bytes" else "600M, 7b or 7e9"
    if found is None or (found["binary"] and found["prefix"] not in ("k", "m", "g", "t", "p")):
        raise SymcountError(f"cannot read {str(given)!r} as an amount; write it like {example}")
    stated = _UNITS[found["unit"][0]] if found["unit"] else unit
    if stated != unit and (stated, unit) not in _RATES:
        raise SymcountError(f"{str(given)!r} is in {stated}, not {unit}; write it like {example}")
    prefix = _WORDS.get(found["prefix"], found["prefix"])
    is_byte = unit == "bytes" and found["prefix"] == "b" and not found["unit"]
    exponent = 0 if is_byte else _DECIMAL[prefix]
    multiple: int = 1024 ** (exponent // 3) if found["binary"] else 10**exponent
    return Fraction(found["digits"]) * multiple * _RATES.get((stated, unit), 1)


def amounts(given: str, unit: Unit) -> list[str]:
    """One amount, a list such as 125M,350M,1.3B, or a range such as 1e18:1e21:x10."""
    if steps := re.fullmatch(r"([^:]+):([^:]+): *[x×*]([^:]+)", given):
        start, stop = (quantity(end, unit) for end in steps.groups()[:2])
        factor = quantity(steps[3], "a plain number")
        if not 0 < start <= stop or factor <= 1:
            raise SymcountError(f"cannot read {given!r} as a range; write it like 1e18:1e21:x10")
        values = (start * factor**n for n in range(_MOST_AMOUNTS + 1))
        found = [f"{float(value):.12g}" for value in values if value <= stop]
    else:
        found = []
        for piece in given.split(","):  # a comma after bare digits may be within a number
            joins = found and re.fullmatch(_WITHIN_NUMBER, f"{found[-1].strip()};{piece}")
            found.append(f"{found.pop()},{piece}" if joins else piece)
    if len(found) > _MOST_AMOUNTS:
        raise SymcountError(f"{given!r} has over {_MOST_AMOUNTS} budgets; take larger steps")
    return [amount.strip() for amount in found]
