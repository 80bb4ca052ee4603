"""A CSV of training runs: parameters, tokens or FLOPs, and the final loss."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from symcount.errors import SymcountError
from symcount.planning.quantities import quantity

MAX_BYTES = 16 * 2**20
_COLUMNS = {
    "params": r"n|(n|num|total)?(params?|parameters?)(count)?|(model)?size",
    "tokens": r"d|(n|num|total|train|training)?tokens?(seen|count)?|data(set)?size",
    "flops": r"c|(total|train|training)?(flops?|compute)",
    "loss": r"(final|val|valid|validation|eval|test|train|training)?loss",
}
_SUMMARIES = ("total", "totals", "grand total", "sum", "average", "mean", "median")
_EXPECTED = "the header must name the columns params, tokens (or flops) and loss"


class Run(NamedTuple):
    params: float
    tokens: float
    loss: float


class _Column(NamedTuple):
    position: int
    unit: float  # from a heading such as "params (M)"


def _columns(header: list[str]) -> dict[str, list[_Column]]:
    found: dict[str, list[_Column]] = {}
    for position, heading in enumerate(header):
        name, _, note = heading.lower().replace("[", "(").partition("(")
        unit = re.fullmatch(r"(?:in )?([kmbgt]|[mb]illion|trillion)s?[)\]]\s*", note)
        for column, spellings in _COLUMNS.items():
            if re.fullmatch(spellings, re.sub(r"[\W_]", "", name)):
                scale = float(quantity("1" + unit[1])) if unit else 1
                found.setdefault(column, []).append(_Column(position, scale))
    return found


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        for row in reader:
            is_summary = any(cell.strip(" :").lower() in _SUMMARIES for cell in row)
            if any(map(str.strip, row)) and not row[0].startswith("#") and not is_summary:
                yield reader.line_num, row
    except csv.Error as error:
        raise SymcountError(f"line {reader.line_num}: {error}; check its quotes") from None


def _find_header(text: str) -> tuple[str, int, list[str]]:
    """The delimiter, line and cells of the first line that names the columns."""
    for number, line in enumerate(io.StringIO(text, newline="").readlines()[:50], 1):
        for delimiter in ",;\t|":
            header = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            if len(_columns(header)) > 1:
                return delimiter, number, header
    raise SymcountError(f"no header was found; {_EXPECTED}")


def _with_point(text: str, name: str, unit: float) -> str:
    """A number from a spreadsheet that writes 2,5 for 2.5 and 1.250.000 for 1,250,000."""
    is_whole = name != "loss" and unit == 1
    if is_whole and re.fullmatch(r"[1-9]\d{0,2}(\.\d{3}){2,}(,0*)?", text):
        return text.partition(",")[0].replace(".", "")
    found = re.fullmatch(r"(\d+),(\d+)( ?[a-zA-Z].*)?", text)
    if found is None:
        return text
    may_be_grouped = name != "loss" and len(found[1]) <= 3 and len(found[2]) == 3
    if not may_be_grouped or re.search(r"e[+-]?\d", text.lower()):
        return text.replace(",", ".")
    if found[3] or not is_whole:
        raise SymcountError(f"the comma in {name} {text!r} may be a decimal one or not; drop it")
    return text


def _number(cell: str, name: str, unit: float) -> float:
    text = _with_point(cell.strip(), name, unit)
    try:
        value = float(quantity(text)) * unit
    except SymcountError:
        raise SymcountError(f"{name} must be a positive number, not {cell!r}") from None
    if value <= 0 or (name != "loss" and value < 1000):
        fix = "" if name == "loss" else "; give the whole count, as 125000000 or 125M"
        raise SymcountError(f"{name} {cell!r} is too small{fix}")
    return value


def _needed(header: list[str]) -> dict[str, _Column]:
    columns = _columns(header)
    amount = "flops" if "flops" in columns and "tokens" not in columns else "tokens"
    for name in ("params", amount, "loss"):
        if name not in columns:
            raise SymcountError(f"there is no {name} column; {_EXPECTED}")
        if len(columns[name]) > 1:
            rivals = " and ".join(header[column.position] for column in columns[name])
            raise SymcountError(f"the columns {rivals} could each be {name}; keep one")
    return {name: columns[name][0] for name in ("params", amount, "loss")}


def _run(row: list[str], header: list[str], columns: dict[str, _Column]) -> Run:
    is_short = any(column.position >= len(row) for column in columns.values())
    if is_short or any(map(str.strip, row[len(header) :])):
        raise SymcountError(
            f"it has {len(row)} cells and the header {len(header)}; "
            "give each run one line, and quote numbers that hold commas"
        )
    params, amount, loss = (_number(row[at], name, unit) for name, (at, unit) in columns.items())
    return Run(params, amount if "tokens" in columns else amount / (6 * params), loss)


def _parsed(text: str) -> Iterator[Run]:
    delimiter, start, header = _find_header(text)
    columns = _needed(header)
    for line, row in _rows(text, delimiter):
        try:
            if line > start and row != header:
                yield _run(row, header, columns)
        except SymcountError as error:
            raise error.at(f"line {line}") from None


def read_runs(path: str | Path) -> list[Run]:
    try:
        with Path(path).open(encoding="utf-8-sig", errors="replace", newline="") as stream:
            text = stream.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise SymcountError(f"it is over {MAX_BYTES >> 20} MiB; keep one line for each run")
        if "\0" in text:
            raise SymcountError("it is not UTF-8 text; save it as CSV UTF-8")
        return list(_parsed(text))
    except OSError as error:
        raise SymcountError(f"{path}: {error.strerror}; give a CSV file of runs") from None
    except SymcountError as error:
        raise error.at(str(path)) from None
