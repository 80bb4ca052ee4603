"""Draw a picture of a model's costs, as PNG, SVG or PDF.

example:
  symcount plot resnet50 -o ledger.pdf
  symcount plot gpt2 --kind scaling -o scaling.png
  symcount plot gpt2 --kind contours --vary d,L -o contours.svg
  symcount plot gpt2 --kind memory --train --device 8GiB -o memory.pdf
  symcount plot resnet50 --kind roofline --device h100 -o roofline.pdf
"""

import argparse

from symcount.api.options import (
    DeviceOptions,
    PlotOptions,
    ProviderOptions,
    RunOptions,
    ThreadOptions,
    TrainingOptions,
    WriteOptions,
)
from symcount.cli import flags, output
from symcount.cli.parser import Parser

_OPTIONS = (PlotOptions, DeviceOptions, TrainingOptions, RunOptions, ProviderOptions, ThreadOptions)


def configure(parser: Parser) -> None:
    flags.add(parser, PlotOptions)
    output.add_file(parser, "the .png, .svg or .pdf to write")
    flags.add(parser, *_OPTIONS[1:])
    flags.add_model(parser)


def run(typed: argparse.Namespace) -> int:
    model = flags.load_model(typed)
    model.plot(path=typed.output, **flags.given(typed, *_OPTIONS, WriteOptions))
    output.announce(typed.output)
    return output.status_of(model.count())
