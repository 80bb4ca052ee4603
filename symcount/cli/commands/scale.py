"""Derive the scaling law: leading terms, local exponents and crossovers. Or sweep a grid.

example:
  symcount scale gpt2 --set d=128*L --metric kv_cache
  symcount scale resnet50 --set H=W=r
  symcount scale gpt2 --sweep d=256:2048:64 --sweep S=128:1024:x2 -o sweep.csv
"""

from __future__ import annotations

import argparse
import sys

from symcount.cli import flags, latex_flags, metric_flags, output
from symcount.errors import SymcountError


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    output.add_format(parser, "csv", "latex")
    parser.add_argument(
        "--at",
        metavar="SYMBOL=VALUE",
        action="append",
        default=[],
        help="take the exponents at this size, and keep the symbol",
    )
    flags.add_sweep(parser, "write CSV over a grid")
    metric_flags.add_metrics(parser)
    latex_flags.add_flags(parser)


def _sweep(options: argparse.Namespace) -> int:
    import json

    from symcount.render.law_records import sweep_record
    from symcount.render.ledger import remarks
    from symcount.render.scaling import write_csv
    from symcount.render.text import printable

    if options.format == "latex":
        raise SymcountError("a sweep is written as CSV or JSON; drop --format latex")
    if options.at:
        raise SymcountError("--at has no effect on a sweep; fix sizes with --set")
    model = flags.load_model(options)
    sweep = model.sweep(options.sweep, options.metric, **metric_flags.setup_of(options))
    if options.format == "json":
        print(json.dumps(sweep_record(sweep)))
    else:
        write_csv(sweep, sys.stdout)
    for note in (*sweep.notes, *remarks(sweep.ledger)):
        print(printable(note), file=sys.stderr)
    return flags.status_of(sweep.ledger)


def run(options: argparse.Namespace) -> int:
    from symcount.render.law_records import law_record

    latex_flags.check_flags(options)
    metric_flags.check_flags(options)
    if options.sweep:
        return _sweep(options)
    if options.format == "csv":
        raise SymcountError("CSV is for a sweep; add one, as in --sweep d=64:1024:64")
    at = flags.assignments("--at", options.at, "S=4096")
    law = flags.load_model(options).scale(options.metric, at=at, **metric_flags.setup_of(options))
    if options.format == "json":
        flags.print_json(law_record(law))
    elif options.format == "latex":
        print(law.latex(**latex_flags.page_of(options)))
    else:
        print(law)
    return flags.status_of(law.ledger)
