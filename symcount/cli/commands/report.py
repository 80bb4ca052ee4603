"""Write one offline page with a model's totals, formulas, ledger and charts, and sliders.

example:
  symcount report resnet50 -o report.html
  symcount report resnet50.onnx --input image=1x3x224x224 -o report.html --force
"""

import argparse

from symcount.api.options import ReportOptions, WriteOptions
from symcount.cli import flags, output
from symcount.cli.parser import Parser


def configure(parser: Parser) -> None:
    flags.add(parser, ReportOptions)
    output.add_file(parser, "the .html page to write")
    flags.add_model(parser)


def run(typed: argparse.Namespace) -> int:
    model = flags.load_model(typed)
    model.report(typed.output, **flags.given(typed, ReportOptions, WriteOptions))
    output.announce(typed.output)
    return output.status_of(model.count())
