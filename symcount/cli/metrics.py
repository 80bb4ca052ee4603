"""`--metric` in `count` and `formula`. The laws are imported only if one is asked for."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from symcount.cli import running
from symcount.errors import SymcountError

if TYPE_CHECKING:
    from symcount.analysis.formulas import Formulas
    from symcount.analysis.ledger import Ledger
    from symcount.analysis.rows import Row
    from symcount.laws.metrics import Meter
    from symcount.render.measured import Measured

_OF_A_CONVENTION = "params,flops,training_flops"


def _is_asked(options: argparse.Namespace) -> bool:
    return bool(options.metric or options.convention)


def check_flags(options: argparse.Namespace) -> None:
    for name, value in running.setup_of(options).items():
        if value and not _is_asked(options):
            flag = "--" + name.replace("_", "-")
            raise SymcountError(f"{flag} changes neither parameters nor MACs; add a --metric")


def _meter(options: argparse.Namespace, ledger: Ledger) -> tuple[Meter, list[str]]:
    from symcount.laws.metrics import Meter, metric_names
    from symcount.laws.setup import Setup

    names = metric_names(*options.metric or [_OF_A_CONVENTION])
    meter = Meter(ledger, Setup(**running.setup_of(options)))
    ledger.notes = [*ledger.notes, *meter.notes]
    return meter, names


def measured(
    options: argparse.Namespace, ledger: Ledger, rows: list[Row]
) -> tuple[list[Row], list[Measured]]:
    if not _is_asked(options):
        return rows, []
    from symcount.render.measured import measure

    return measure(*_meter(options, ledger), rows)


def add_formulas(options: argparse.Namespace, formulas: Formulas) -> Formulas:
    if _is_asked(options):
        meter, names = _meter(options, formulas.ledger)
        formulas.formulas |= {name: meter.formula(name, formulas) for name in names}
    return formulas
