"""Show what changed between two models: in total, as formulas, and layer by layer.

example:
  symcount diff resnet50.onnx resnet101 --input image=1x3x224x224
  symcount diff gpt2 gpt2 --set-b L=24 --metric kv_cache
"""

import argparse

from symcount.api.options import MetricOptions, RunOptions
from symcount.cli import flags, output
from symcount.cli.parser import Parser

_OPTIONS = (MetricOptions, RunOptions)


def configure(parser: Parser) -> None:
    parser.usage = "%(prog)s A B [options]"
    parser.add_argument("a", metavar="A", help=flags.MODEL_HELP)
    parser.add_argument("b", metavar="B", help="the model to compare with A")
    for side in "ab":
        parser.group("the comparison").add_argument(
            f"--set-{side}",
            metavar="SYMBOL=VALUE",
            action="append",
            default=[],
            help=f"set a symbol of {side.upper()} alone",
        )
    flags.add(parser, *_OPTIONS)
    output.add_format(parser, "csv")
    flags.add_sizes(parser)


def run(typed: argparse.Namespace) -> int:
    flags.require_metric(typed)
    before, after = flags.load_each(typed, typed.a, typed.b)
    before = before.at(flags.assignments("--set-a", typed.set_a))
    after = after.at(flags.assignments("--set-b", typed.set_b))
    return output.show(before.diff(after, **flags.given(typed, *_OPTIONS)), typed)
