"""Write one offline page with a model's totals, formulas, ledger and plots, and sliders.

example:
  symcount report resnet50 -o report.html
  symcount report resnet50.onnx --input image=1x3x224x224 -o report.html --force
"""

import argparse

from symcount.cli import flags, output


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    output.add_file(parser, "the .html page to write")
    parser.add_argument("--no-plots", action="store_true", help="leave out the plots")


def run(options: argparse.Namespace) -> int:
    model = flags.load_model(options)
    model.report(options.output, force=options.force, plots=not options.no_plots)
    output.announce(options.output)
    return flags.status_of(model.count())
