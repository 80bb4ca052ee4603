"""Numbers, names and tables as text. Names come from untrusted files, and stay text."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from symcount.dims import Dim

_UNITS = ((10**12, "T"), (10**9, "G"), (10**6, "M"), (10**3, "k"))
_BYTE_UNITS = ((2**40, "TiB"), (2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"))


def printable(text: str) -> str:
    """Spell out whatever a terminal would act on instead of showing."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def number(size: Dim) -> str:
    return f"{size:,}"


def _in_units(size: int, units: Iterable[tuple[int, str]]) -> str | None:
    for unit, name in units:
        if unit <= size < 10_000 * unit:
            return f"{size / unit:.{4 if size >= 999.5 * unit else 3}g} {name}"
    return None


def with_magnitude(size: Dim) -> str:
    """25,530,472 (25.5 M)"""
    short = _in_units(size, _UNITS) if isinstance(size, int) and size >= 100_000 else None
    return f"{number(size)} ({short})" if short else number(size)


def byte_count(size: Dim) -> str:
    short = _in_units(size, _BYTE_UNITS) if isinstance(size, int) else None
    return short or f"{number(size)} B"


def share(part: Dim, whole: Dim) -> float | None:
    return part / whole if isinstance(part, int) and isinstance(whole, int) and whole else None


def percent(fraction: float | None) -> str:
    return f"{fraction:.1%}" if fraction else ""


def shortened(name: str, most: int) -> str:
    return name if len(name) <= most else "…" + name[1 - most :]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(unicodedata.combining(c) > 0 for c in text)


def columns(rows: Sequence[Sequence[str]], align: str) -> list[str]:
    """One line for each row; `align` has a "<" or ">" for each column."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def padded(cell: str, width: int, side: str) -> str:
        gap = " " * (width - _width(cell))
        return cell + gap if side == "<" else gap + cell

    return ["  ".join(map(padded, row, widths, align)).rstrip() for row in cells]


def table(header: Sequence[str], rows: Sequence[Sequence[str]], align: str) -> list[str]:
    head, *body = columns([header, *rows], align)
    return [head, "─" * max(map(_width, (head, *body))), *body]


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", printable(text))


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]], align: str) -> list[str]:
    head, *body = (f"| {' | '.join(map(markdown_text, row))} |" for row in (header, *rows))
    rule = " | ".join("---" if side == "<" else "---:" for side in align)
    return [head, f"| {rule} |", *body]


def csv_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A spreadsheet would run a cell that starts like a formula, so such a cell gets a quote."""
    import csv
    import io

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        return ("'" if value.lstrip().startswith(tuple("=+-@")) else "") + printable(value)

    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows(map(cell, row) for row in (header, *rows))
    return stream.getvalue().rstrip("\n")
