"""Time inference in ONNX Runtime, as a whole and layer by layer.

example:
  symcount time resnet50.onnx --input image=1x3x224x224 --threads 4
  symcount time gpt2 --set L=2 --sweep S=16:512:x2
"""

import argparse

from symcount.cli import options as common
from symcount.cli.progress import progress_line


def configure(parser: argparse.ArgumentParser) -> None:
    common.add_model(parser)
    common.add_format(parser, ["text", "json"])
    add = parser.add_argument
    add("--threads", type=int, help="default: one for each physical core")
    add("--optimization", choices=["none", "basic", "extended", "all"], default="all")
    add("--provider", default="cpu", help="the execution provider (default: cpu)")
    add("--runs", type=int, help="how many runs to time (default: what fits in --seconds)")
    add("--seconds", type=float, default=2.0, help="for each size (default: 2)")
    add("--warmup", type=int, default=3, help="runs before timing starts (default: 3)")
    add(
        "--layers",
        metavar="N",
        type=int,
        default=15,
        help="how many of the slowest layers to show; 0 skips profiling (default: 15)",
    )
    add(
        "--sweep",
        metavar="SYMBOL=VALUES",
        action="append",
        default=[],
        help="time over a grid, and fit latency to the costs: S=16,48,128,200 or H=64:512:x2",
    )


def run(options: argparse.Namespace) -> int:
    from symcount.render import timings as views

    with progress_line() as progress:
        timing = common.load_model(options).time(
            threads=options.threads,
            optimization=options.optimization,
            provider=options.provider,
            runs=options.runs,
            warmup=options.warmup,
            seconds=options.seconds,
            profile=options.layers > 0,
            sweep=common.assignments("--sweep", options.sweep, "S=16:256:x2"),
            progress=progress,
        )
    if options.format == "json":
        common.print_json(views.timing_record(timing))
    else:
        print(views.timing_text(timing, options.layers))
    return 0
