"""Derive the scaling law: leading terms, local exponents and crossovers. Or sweep a grid.

example:
  symcount scale gpt2 --set d=128*L --metric kv_cache
  symcount scale resnet50 --set H=W=r
  symcount scale gpt2 --sweep d=256:2048:64 --sweep S=128:1024:x2 -o sweep.csv
"""

from __future__ import annotations

import argparse
import io
import sys
from typing import TYPE_CHECKING, TextIO

from symcount.cli import latex, running
from symcount.cli import options as common
from symcount.errors import SymcountError

if TYPE_CHECKING:
    from symcount.laws.results import Sweep


def configure(parser: argparse.ArgumentParser) -> None:
    common.add_model(parser)
    common.add_format(parser, ["text", "json", "csv", "latex"])
    for flag, metavar, text in (
        ("--at", "SYMBOL=VALUE", "take the exponents at this size, and keep the symbol"),
        ("--sweep", "SYMBOL=VALUES", "write CSV over a grid: L=2,4,8 d=64:1024:64 S=128:8192:x2"),
    ):
        parser.add_argument(flag, metavar=metavar, action="append", default=[], help=text)
    parser.add_argument("-o", "--output", metavar="FILE", help="write the sweep to this file")
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")
    running.add_metrics(parser)
    latex.add_flags(parser)


def _write(sweep: Sweep, form: str, stream: TextIO) -> None:
    import json

    from symcount.render.law_records import sweep_record
    from symcount.render.scaling import write_csv

    if form == "json":
        print(json.dumps(sweep_record(sweep)), file=stream)
    else:
        write_csv(sweep, stream)


def _sweep(options: argparse.Namespace) -> int:
    from symcount.files import new_file, require_free
    from symcount.render.ledger import remarks
    from symcount.render.text import printable

    if options.format == "latex":
        raise SymcountError("a sweep is written as CSV or JSON; drop --format latex")
    if options.at:
        raise SymcountError("--at has no effect on a sweep; fix sizes with --set")
    if options.output:
        require_free(options.output, options.force)
    model = common.load_model(options)
    sweep = model.sweep(options.sweep, options.metric, **running.setup_of(options))
    if options.output:
        with (
            new_file(options.output, options.force) as file,
            io.TextIOWrapper(file, "utf-8") as out,
        ):
            _write(sweep, options.format, out)
    else:
        _write(sweep, options.format, sys.stdout)
    for note in (*sweep.notes, *remarks(sweep.ledger)):
        print(printable(note), file=sys.stderr)
    return common.status_of(sweep.ledger)


def run(options: argparse.Namespace) -> int:
    from symcount.render import scaling
    from symcount.render.law_records import law_record

    latex.check_flags(options)
    if options.sweep:
        return _sweep(options)
    if options.output or options.format == "csv":
        raise SymcountError("CSV and -o are for a sweep; add one, as in --sweep d=64:1024:64")
    at = common.assignments("--at", options.at, "S=4096")
    law = common.load_model(options).scale(options.metric, at=at, **running.setup_of(options))
    if options.format == "json":
        common.print_json(law_record(law))
    elif options.format == "latex":
        from symcount.render.latex.laws import law_as_latex

        print(law_as_latex(law, latex.page_of(options)))
    else:
        print(scaling.as_text(law))
    return common.status_of(law.ledger)
