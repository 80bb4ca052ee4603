"""Say whether serving or training fits a device, and the largest batch and context that do.

example:
  symcount memory gpt2 --dtype bf16 --set B=32 --device h100
  symcount memory config.json --train --dtype bf16 --zero 3 --data-parallel 8 --device 80GiB
"""

import argparse

from symcount.api.options import DeviceOptions, RunOptions, TrainingOptions
from symcount.cli import flags, output
from symcount.cli.parser import Parser

_OPTIONS = (DeviceOptions, TrainingOptions, RunOptions)


def configure(parser: Parser) -> None:
    flags.add(parser, *_OPTIONS)
    output.add_format(parser, "csv")
    flags.add_model(parser)


def run(typed: argparse.Namespace) -> int:
    return output.show(flags.load_model(typed).memory(**flags.given(typed, *_OPTIONS)), typed)
