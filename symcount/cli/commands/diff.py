"""Show what changed between two models: in total, as formulas, and layer by layer.

example:
  symcount diff resnet50.onnx resnet101 --input image=1x3x224x224
  symcount diff gpt2 gpt2 --set-b L=24 --metric kv_cache
  symcount diff resnet50 resnet50 --set-b d=65 --limit 'growth<=5%'
"""

import argparse

from symcount.api.options import LimitOptions, MetricOptions, RunOptions
from symcount.cli import flags, output
from symcount.cli.parser import Parser
from symcount.errors import SymcountError

_OPTIONS = (LimitOptions, MetricOptions, RunOptions)


def configure(parser: Parser) -> None:
    parser.usage = "%(prog)s A B [options]"
    parser.add_argument("a", metavar="A", help=f"{flags.MODEL_HELP}; or a count saved as JSON")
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


def _from_saved_count(typed: argparse.Namespace) -> int:
    if typed.set_a:
        raise SymcountError(f"{typed.a} is a saved count, and has no symbols; drop --set-a")
    model = flags.load_each(typed, typed.b)[0].at(flags.assignments("--set-b", typed.set_b))
    count = model.count(baseline=typed.a, **flags.given(typed, *_OPTIONS))
    assert count.limits is not None
    output.show(count.limits, typed)
    return output.status_of(count)


def run(typed: argparse.Namespace) -> int:
    from pathlib import Path

    from symcount.planning.limits import is_saved_count

    flags.require_metric(typed)
    if is_saved_count(Path(typed.a)):
        return _from_saved_count(typed)
    before, after = flags.load_each(typed, typed.a, typed.b)
    before = before.at(flags.assignments("--set-a", typed.set_a))
    after = after.at(flags.assignments("--set-b", typed.set_b))
    return output.show(before.diff(after, **flags.given(typed, *_OPTIONS)), typed)
