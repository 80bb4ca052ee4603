"""Derive the scaling law: leading terms, local exponents and crossovers. Or sweep a grid.

example:
  symcount scale gpt2 --set d=128*L --metric kv_cache
  symcount scale resnet50 --set H=W=r
  symcount scale gpt2 bert_base
  symcount scale gpt2 --sweep d=256:2048:64 --sweep S=128:1024:x2 -o sweep.csv
"""

import argparse
import sys

from symcount.api.options import MetricOptions, RunOptions, ScaleOptions, SweepOptions
from symcount.cli import flags, output
from symcount.cli.parser import Parser
from symcount.errors import SymcountError

_METRICS = (MetricOptions, RunOptions)


def configure(parser: Parser) -> None:
    flags.add(parser, ScaleOptions, SweepOptions, *_METRICS)
    output.add_format(parser, "csv")
    flags.add_model(parser, several=True)


def _sweep(typed: argparse.Namespace) -> int:
    from symcount.render.text import printable

    if typed.at:
        raise SymcountError("--at has no effect on a sweep; fix sizes with --set")
    options = flags.given(typed, *_METRICS)
    sweep = flags.ask_each(typed, lambda model: model.sweep(typed.sweep, **options))
    if typed.format == "text":
        typed.format = "csv"
    status = output.show(sweep, typed)
    for note in sweep.notes if typed.format in ("csv", "json") else ():
        print(printable(note), file=sys.stderr)
    return status


def run(typed: argparse.Namespace) -> int:
    flags.require_metric(typed)
    if typed.sweep:
        return _sweep(typed)
    if typed.format == "csv":
        raise SymcountError("CSV is for a sweep; add one, as in --sweep d=64:1024:64")
    options = flags.given(typed, ScaleOptions, *_METRICS)
    return output.show(flags.ask_each(typed, lambda model: model.scale(**options)), typed)
