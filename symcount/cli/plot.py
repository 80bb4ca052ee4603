"""Draw a picture of a model's costs, as PNG, SVG or PDF.

example:
  symcount plot resnet50 -o ledger.pdf
  symcount plot gpt2 --kind scaling -o scaling.png
  symcount plot gpt2 --kind contours --vary d,L -o contours.svg
  symcount plot gpt2 --kind memory --train --device 8GiB -o memory.pdf
  symcount plot resnet50 --kind roofline -o roofline.pdf
"""

import argparse

from symcount.cli import options as common
from symcount.cli import running

_OWN = ("by", "vary", "train", "device", "measure", "threads", "provider")


def configure(parser: argparse.ArgumentParser) -> None:
    common.add_model(parser)
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help=".png, .svg or .pdf")
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")
    parser.add_argument(
        "--kind",
        choices=["ledger", "scaling", "contours", "memory", "roofline"],
        default="ledger",
        help="default: %(default)s",
    )
    parser.add_argument("--by", choices=["module", "layer", "op"], help="ledger: its rows")
    parser.add_argument(
        "--vary", metavar="SIZES", help="scaling, contours: symbols or roles, as d,L or width,depth"
    )
    parser.add_argument("--train", action="store_true", help="memory: for training")
    parser.add_argument("--device", help="memory, roofline: such as h100")
    parser.add_argument(
        "--measure", action="store_true", help="roofline: time the layers, even with a --device"
    )
    parser.add_argument("--threads", type=int, help="roofline: to time with")
    parser.add_argument("--provider", help="roofline: the execution provider to time with")
    running.add_setup(parser)


def run(options: argparse.Namespace) -> int:
    given = {name: getattr(options, name) for name in _OWN} | running.setup_of(options)
    given = {name: value for name, value in given.items() if value not in (None, False)}
    model = common.load_model(options)
    model.plot(options.kind, options.output, force=options.force, **given)
    print(f"Wrote {options.output}")
    return common.status_of(model.count())
