"""Numbers, names and tables as text. Names come from untrusted files, and stay text."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import takewhile

from symcount.dims import Dim, Expr, as_number
from symcount.dims.notation import Readable

LINE = 96  # characters
LONGEST_SYMBOL = 18  # characters; in a paper, a longer name is given a letter
_UNITS = ((10**12, "T"), (10**9, "G"), (10**6, "M"), (10**3, "k"))
_BYTE_UNITS = ((2**40, "TiB"), (2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"))


def printable(text: str) -> str:
    """Spell out whatever a terminal would act on instead of showing."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def number(size: Dim) -> str:
    return Readable().size(size) if isinstance(size, Expr) else f"{size:,}"


def size_value(size: Dim) -> str:
    """A symbol's value as `--set` takes it: 768, 0.75 or 4·d."""
    value = as_number(size)
    if isinstance(value, Fraction) and 10**6 % value.denominator == 0:
        return f"{float(value):.15g}"
    return str(size)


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


def duration(seconds: float) -> str:
    for unit, name in ((1, "s"), (1e-3, "ms")):
        if seconds >= 0.9995 * unit:
            return f"{seconds / unit:.{3 if seconds < 999 else 6}g} {name}"
    return f"{seconds * 1e6:.3g} µs"


def share(part: Dim, whole: Dim) -> float | None:
    return part / whole if isinstance(part, int) and isinstance(whole, int) and whole else None


def percent(fraction: float | None) -> str:
    if not fraction:
        return ""
    return "<0.1%" if 0 < fraction < 0.0005 else f"{fraction:.1%}"


def capitalized(words: str) -> str:
    return words[:1].upper() + words[1:]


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


def without_empty_columns(
    header: Sequence[str], rows: Sequence[Sequence[str]], align: str
) -> tuple[list[str], list[list[str]], str]:
    kept = [c for c in range(len(header)) if c == 0 or any(row[c] for row in rows)]
    body = [[row[c] for c in kept] for row in rows]
    return [header[c] for c in kept], body, "".join(align[c] for c in kept)


def shared_module(names: Sequence[str]) -> str:
    """The modules that several names are all inside, with the dot or slash that follows."""
    pairs = zip(min(names, default=""), max(names, default=""), strict=False)
    shared = "".join(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    return shared[: max(shared.rfind("."), shared.rfind("/")) + 1] if len(names) > 1 else ""


def listed(items: Sequence[str]) -> str:
    """a, b and c"""
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def paragraphs(blocks: Iterable[Sequence[str]]) -> str:
    """Blocks of lines, with an empty line between those that have any."""
    return "\n\n".join("\n".join(block) for block in blocks if block)


def wrapped(sentence: str, bullet: str = "") -> str:
    import textwrap

    return textwrap.fill(
        printable(sentence),
        LINE,
        initial_indent=bullet,
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def short_title(name: str) -> str:
    """A model's name for a caption: its file without folder and suffix, or a config's folder."""
    *folders, file = re.split(r"[/\\]", name.rstrip("/\\"))
    stem = file.removesuffix(".onnx").removesuffix(".json")
    return folders[-1] if stem == "config" and folders and folders[-1].strip(".") else stem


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
