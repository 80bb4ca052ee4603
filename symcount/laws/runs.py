"""A CSV of training runs: parameters, tokens or FLOPs, and the final loss."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from symcount.errors import SymcountError
from symcount.laws.quantities import quantity

MAX_BYTES = 16 * 2**20
_COLUMNS = {
    "params": r"n|(n|num|total)?(params?|parameters?)(count)?|(model)?size",
    "tokens": r"d|(n|num|total|train|training)?tokens?(seen|count)?|data(set)?size",
    "flops": r"c|(total|train|training)?(flops?|compute)",
    "loss": r"(final|val|valid|validation|eval|test|train|training)?loss",
}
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
            if any(map(str.strip, row)) and not row[0].startswith("#"):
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


def _number(cell: str, name: str, unit: float) -> float:
    text = cell.strip()
    if name != "loss" and unit == 1 and re.fullmatch(r"[1-9]\d{0,2}(\.\d{3}){2,}(,0*)?", text):
        text = text.partition(",")[0].replace(".", "")
    is_small = name == "loss" or re.search("[a-zA-Z]", text)
    if unit != 1 and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise SymcountError(f"{name} {cell!r} may have a decimal comma or not; write it without")
    if re.fullmatch(r"\d+,\d+\D.*|\d+,\d+", text) and (is_small or not re.search(r",\d{3}$", text)):
        text = text.replace(",", ".")
    try:
        value = float(quantity(text)) * unit
    except SymcountError:
        raise SymcountError(f"{name} must be a positive number, not {cell!r}") from None
    if value <= 0 or (name != "loss" and value < 1000):
        fix = "" if name == "loss" else "; give the whole count, as 125000000 or 125M"
        raise SymcountError(f"{name} {cell!r} is too small{fix}")
    return value


def _parsed(text: str) -> Iterator[Run]:
    delimiter, start, header = _find_header(text)
    columns = _columns(header)
    wanted = (
        "params",
        "flops" if "flops" in columns and "tokens" not in columns else "tokens",
        "loss",
    )
    for name in wanted:
        if len(found := columns.get(name, [])) != 1:
            many = " and ".join(header[column.position] for column in found)
            problem = (
                f"{many} could each be {name}; keep one"
                if found
                else f"there is no {name} column; {_EXPECTED}"
            )
            raise SymcountError(f"line {start}: {problem}")
    for line, row in _rows(text, delimiter):
        if line <= start or row == header:
            continue
        if any(map(str.strip, row[len(header) :])) or len(row) <= max(
            columns[n][0].position for n in wanted
        ):
            raise SymcountError(
                f"line {line} has {len(row)} cells and the header {len(header)}; "
                "give each run one line, and quote numbers that hold commas"
            )
        try:
            params, amount, loss = (
                _number(row[position], name, unit)
                for name in wanted
                for position, unit in columns[name]
            )
        except SymcountError as error:
            raise error.at(f"line {line}") from None
        yield Run(params, amount if "tokens" in wanted else amount / (6 * params), loss)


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
