"""A scaling law for people, and a sweep as CSV."""

import csv
from typing import TextIO

from symcount.dims.notation import Readable
from symcount.metrics.registry import METRICS
from symcount.planning.results import Crossover, Law, Sweep
from symcount.render import text
from symcount.render.amounts import amount, listed, roles_of
from symcount.render.formulas import Equation, equation_lines
from symcount.render.ledger import closing

_ROWS_AT_ONCE = 65_536


def law_equations(law: Law) -> list[Equation]:
    return [
        Equation(METRICS[name].title, "∼", formula.form) for name, formula in law.leading.items()
    ]


def exponent_table(law: Law) -> tuple[list[str], list[list[str]], str]:
    names = [name for name, info in law.ledger.symbols.items() if info.role != "fixed"]
    rows = [
        [
            METRICS[metric].title,
            amount(metric, law.totals[metric]),
            *(f"{own[name]:.2f}" if name in own else "" for name in names),
        ]
        for metric, own in law.exponents.items()
    ]
    return text.without_empty_columns(["", "Value", *names], rows, "<" + ">" * (len(names) + 1))


def crossover_line(found: Crossover, law: Law) -> str:
    at = f"{found.at:,.0f}" if found.at and found.at >= 100 else f"{found.at:.3g}"
    formula = found.formula and Readable(roles_of(law.ledger.symbols)).form(found.formula.form)
    where = f"{formula} ≈ {at}" if formula and len(formula) < 60 else at
    title = METRICS[found.metric].title
    return f"{title}: {found.part} overtakes the rest at {found.symbol} = {where}"


def as_text(law: Law) -> str:
    crossovers = [text.wrapped(crossover_line(found, law), "- ") for found in law.crossovers]
    point = text.wrapped(f"Local exponents, at {listed(law.point)}:") if law.point else "Totals:"
    return text.paragraphs(
        [
            equation_lines(law_equations(law), roles_of(law.ledger.symbols)),
            [point, *text.table(*exponent_table(law))],
            ["Crossovers:", *crossovers] if crossovers else [],
            list(map(text.wrapped, (*closing(law.ledger), *law.notes))),
        ]
    )


def write_csv(sweep: Sweep, stream: TextIO) -> None:
    columns = {**sweep.symbols, **sweep.metrics}
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(columns)
    for start in range(0, max(map(len, columns.values())), _ROWS_AT_ONCE):
        pieces = (column[start : start + _ROWS_AT_ONCE].tolist() for column in columns.values())
        writer.writerows(zip(*pieces, strict=True))
