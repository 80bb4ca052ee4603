"""Draw a picture of a model's costs, as PNG, SVG or PDF.

example:
  symcount plot resnet50 -o ledger.pdf
  symcount plot gpt2 --kind scaling -o scaling.png
  symcount plot gpt2 --kind contours --vary d,L -o contours.svg
  symcount plot gpt2 --kind memory --train --device 8GiB -o memory.pdf
  symcount plot resnet50 --kind roofline --device h100 -o roofline.pdf
"""

import argparse

from symcount.cli import flags, output
from symcount.cli.commands import memory
from symcount.cli.parser import choice

_OWN = ("by", "vary", "measure", "threads", "provider")


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    output.add_file(parser, "the .png, .svg or .pdf to write")
    parser.add_argument(
        "--kind",
        **choice("kind of plot", ["ledger", "scaling", "contours", "memory", "roofline"]),
        default="ledger",
        help="default: %(default)s",
    )
    parser.add_argument(
        "--by", **choice("kind of row", ["module", "layer", "node", "op"]), help="ledger: its rows"
    )
    parser.add_argument(
        "--vary", metavar="SIZES", help="scaling, contours: symbols or roles, as d,L or width,depth"
    )
    parser.add_argument(
        "--measure", action="store_true", help="roofline: time the layers, even with a --device"
    )
    flags.add_threads(parser)
    flags.add_provider(parser)
    memory.add_plan(parser)


def run(options: argparse.Namespace) -> int:
    given = flags.given(options, *_OWN) | memory.plan_of(options)
    model = flags.load_model(options)
    model.plot(options.kind, options.output, force=options.force, **given)
    output.announce(options.output)
    return flags.status_of(model.count())
