"""Find the best whole architectures under budgets, or the best use of a training budget.

example:
  symcount solve gpt2 --for d,L --target 'params<=1B'
  symcount solve resnet50 --for d=32:128:8,L3 --target 'macs<=8G' --target 'params<=40M'
  symcount solve gpt2 --for d,L --compute 1e21 --runs runs.csv
"""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING

from symcount.cli import flags, metric_flags, output
from symcount.errors import SymcountError

if TYPE_CHECKING:
    from symcount.planning.results import Solved


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [MODEL --for SYMBOLS] [--target BUDGET] [--compute FLOPS] [options]"
    parser.add_argument("model", metavar="MODEL", nargs="?", help=flags.MODEL_HELP)
    flags.add_sizes(parser)
    output.add_format(parser, "csv")
    parser.add_argument(
        "--for",
        dest="unknowns",
        metavar="SYMBOLS",
        action="append",
        default=[],
        help="the unknowns, each with a range if you like: d,L or d=256:2048:64,L",
    )
    parser.add_argument(
        "--target",
        metavar="BUDGET",
        action="append",
        default=[],
        help="'params<=1B', 'peak_memory<24GiB', 'macs=600M' (may be repeated); "
        "the best solution is the nearest to the first",
    )
    parser.add_argument("--top", metavar="N", type=int, default=5, help="solutions (default: 5)")
    parser.add_argument("--compute", metavar="FLOPS", help="a training budget, such as 1e21")
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--fit", help="published loss constants: epoch (default), chinchilla, chinchilla-printed"
    )
    source.add_argument(
        "--runs", metavar="CSV", help="fit the loss to params, tokens, loss columns"
    )
    metric_flags.add_metrics(parser)


def _solved(options: argparse.Namespace) -> Solved:
    from symcount.api.laws import optimum_of
    from symcount.planning.results import Solved

    budget = {"compute": options.compute, "fit": options.fit, "runs": options.runs}
    model = None if options.model is None else flags.load_model(options)
    if not (options.target or options.unknowns or options.set) and (
        optimum := optimum_of(**budget)
    ):
        return Solved(None, [], [], {}, True, "", optimum, [])
    if model is None:
        raise SymcountError("name a model: symcount solve MODEL --for d,L --target 'params<=1B'")
    if not options.unknowns:
        symbols = ", ".join(model.general().symbols)
        raise SymcountError(f"name the unknowns with --for, among {symbols}")
    return model.solve(
        options.unknowns,
        options.target,
        top=options.top,
        metrics=options.metric,
        **budget,
        **metric_flags.setup_of(options),
    )


def run(options: argparse.Namespace) -> int:
    from symcount.render import solutions
    from symcount.render.law_records import solved_record
    from symcount.render.text import printable

    solved = _solved(options)
    if options.format == "json":
        flags.print_json(solved_record(solved))
    elif solved.problem:
        raise output.NoAnswerError(solved.problem)
    else:
        print({"text": solutions.as_text, "csv": solutions.as_csv}[options.format](solved))
    if solved.problem:
        print(f"symcount: {printable(solved.problem)}", file=sys.stderr)
        return flags.FAILED_CHECK
    return flags.status_of(solved.ledger) if solved.ledger else 0
