"""Time inference in ONNX Runtime, as a whole and layer by layer.

example:
  symcount time resnet50.onnx --input image=1x3x224x224 --threads 1 --iterations 20
  symcount time gpt2 --set d=128,L=2,V=1000 --sweep S=16:256:x2 --iterations 20
"""

import argparse

from symcount.api.options import ProviderOptions, SweepOptions, ThreadOptions, TimeOptions
from symcount.cli import flags, output
from symcount.cli.parser import Parser
from symcount.progress import progress_line

_OPTIONS = (TimeOptions, SweepOptions, ProviderOptions, ThreadOptions)


def configure(parser: Parser) -> None:
    flags.add(parser, *_OPTIONS)
    output.add_format(parser, "csv")
    flags.add_model(parser, several=True)


def run(typed: argparse.Namespace) -> int:
    options = flags.given(typed, *_OPTIONS)
    if typed.others and typed.format != "json":  # the table has no place for layers
        options.setdefault("top", 0)
    with progress_line() as progress:
        timing = flags.ask_each(typed, lambda model: model.time(progress=progress, **options))
    return output.show(timing, typed)
