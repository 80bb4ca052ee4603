"""Find the best whole architectures under budgets, or the best use of a training budget.

example:
  symcount solve gpt2 --for d,L --target 'params<=1B'
  symcount solve resnet50 --for d=32:128:8,L3 --target 'macs<=8G' --target 'params<=40M'
  symcount solve gpt2 --for d,L --target 'params=125M,350M,1.3B' -o ladder.tex
  symcount solve gpt2 --for d,L --compute 1e19:1e21:x10
  symcount solve --runs runs.csv --compute 1e21
"""

import argparse
import sys

from symcount.api.options import BudgetOptions, MetricOptions, RunOptions, SolveOptions
from symcount.cli import flags, output
from symcount.cli.parser import Parser
from symcount.errors import SymcountError

_OPTIONS = (SolveOptions, BudgetOptions, MetricOptions, RunOptions)


def configure(parser: Parser) -> None:
    parser.usage = "%(prog)s [MODEL --for SYMBOLS] [--target BUDGET] [--compute FLOPS] [options]"
    parser.add_argument("model", metavar="MODEL", nargs="?", help=flags.MODEL_HELP)
    flags.add(parser, *_OPTIONS)
    output.add_format(parser, "csv")
    flags.add_sizes(parser)


def run(typed: argparse.Namespace) -> int:
    from symcount.api.model import compute_optimal
    from symcount.render.text import printable

    model = None if typed.model is None else flags.load_model(typed)
    budget = flags.given(typed, BudgetOptions)
    if budget and not (typed.targets or typed.unknowns or typed.set):
        solved = compute_optimal(**budget)
    elif model is None:
        raise SymcountError("name a model: symcount solve MODEL --for d,L --target 'params<=1B'")
    else:
        options = flags.given(typed, *_OPTIONS)
        solved = model.solve(options.pop("unknowns", ()), **options)
    if solved.problem and typed.format != "json":
        raise output.NoAnswerError(solved.problem)
    status = output.show(solved, typed)
    for run in solved.skipped if typed.format == "csv" else ():
        print(f"Skipped a run that diverged: {printable(run)}", file=sys.stderr)
    if solved.problem:
        print(f"symcount: {printable(solved.problem)}", file=sys.stderr)
    return output.FAILED_CHECK if solved.problem else status
