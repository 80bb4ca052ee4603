"""Time inference in ONNX Runtime, as a whole and layer by layer.

example:
  symcount time resnet50.onnx --input image=1x3x224x224 --threads 1 --runs 20
  symcount time gpt2 --set d=128,L=2,V=1000 --sweep S=16:256:x2 --runs 20
"""

import argparse

from symcount.cli import flags, output
from symcount.cli.parser import choice
from symcount.cli.progress import progress_line
from symcount.errors import SymcountError


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    output.add_format(parser)
    flags.add_threads(parser)
    flags.add_provider(parser)
    add = parser.add_argument
    levels = choice("optimization level", ["none", "basic", "extended", "all"])
    add("--optimization", **levels, help="default: all")
    add("--runs", metavar="N", type=int, help="runs to time (default: what fits in --seconds)")
    add("--seconds", type=float, help="for each size (default: 2)")
    add("--warmup", metavar="N", type=int, help="runs before timing starts (default: 3)")
    add(
        "--top",
        metavar="N",
        type=int,
        default=15,
        help="how many of the slowest layers to show; 0 skips profiling (default: 15)",
    )
    flags.add_sweep(parser, "time over a grid, and fit latency to the costs")


def run(options: argparse.Namespace) -> int:
    from symcount.render import timings as views

    if options.top < 0:
        raise SymcountError(f"--top must be 0 or more, not {options.top}")
    given = flags.given(options, "threads", "provider", "optimization", "runs", "seconds", "warmup")
    with progress_line() as progress:
        timing = flags.load_model(options).time(
            profile=options.top > 0, sweep=options.sweep, progress=progress, **given
        )
    if options.format == "json":
        flags.print_json(views.timing_record(timing))
    else:
        print(views.timing_text(timing, options.top))
    return 0
