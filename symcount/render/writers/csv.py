"""Rows as CSV."""

import csv
from typing import TextIO

from symcount.render.document import Sheet
from symcount.render.text import printable


def _cell(value: object) -> object:
    """A spreadsheet would run a cell that starts like a formula, so such a cell gets a quote."""
    if isinstance(value, list):  # a shape
        value = "x".join(map(str, value))
    if not isinstance(value, str):
        return value
    return ("'" if value.lstrip().startswith(tuple("=+-@")) else "") + printable(value)


def write_csv(sheet: Sheet, stream: TextIO) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_cell, sheet.header))
    writer.writerows(sheet.rows if sheet.is_numeric else (map(_cell, row) for row in sheet.rows))
