"""Give parameters and MACs as closed forms, with their symbols and conditions.

example:
  symcount formula gpt2
  symcount formula resnet50.onnx --set W=H --form leading
  symcount formula gpt2 --layers --format latex --rename d=d_model
  symcount formula resnet50 gpt2 mlp --format latex
"""

import argparse

from symcount.api.options import FormulaOptions, MetricOptions, RunOptions
from symcount.cli import flags, output
from symcount.cli.parser import Parser
from symcount.errors import SymcountError

_OPTIONS = (FormulaOptions, MetricOptions, RunOptions)


def configure(parser: Parser) -> None:
    flags.add(parser, *_OPTIONS)
    output.add_format(parser)
    flags.add_model(parser, several=True)


def run(typed: argparse.Namespace) -> int:
    flags.require_metric(typed)
    options = flags.given(typed, *_OPTIONS)
    if typed.others and typed.layers:
        raise SymcountError("--layers is for one model; drop it, or the other models")
    options.setdefault("form", "leading" if typed.others else "exact")
    return output.show(flags.ask_each(typed, lambda model: model.formula(**options)), typed)
