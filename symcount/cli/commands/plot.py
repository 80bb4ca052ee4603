"""Draw a picture of the costs of one model or several, or of a loss law, as PNG, SVG or PDF.

example:
  symcount plot resnet50 -o ledger.pdf
  symcount plot resnet50 vit_b_16 --vary resolution=128:1024 --metric macs -o macs.pdf
  symcount plot llama2_7b llama3_8b --vary S=1k:128k --metric kv_cache -o cache.png
  symcount plot gpt2 --kind contours --vary d,L -o contours.svg
  symcount plot gpt2 --kind memory --train --device 8GiB -o memory.pdf
  symcount plot resnet50 --kind roofline --device h100 -o roofline.pdf
  symcount plot --runs runs.csv -o isoflop.pdf
"""

import argparse

from symcount.api.options import (
    BudgetOptions,
    DeviceOptions,
    NameOptions,
    PlotOptions,
    ProviderOptions,
    RunOptions,
    ThreadOptions,
    TrainingOptions,
    WriteOptions,
)
from symcount.cli import flags, output
from symcount.cli.parser import Parser
from symcount.errors import SymcountError

_OPTIONS = (PlotOptions, DeviceOptions, TrainingOptions, RunOptions, ProviderOptions, ThreadOptions)


def configure(parser: Parser) -> None:
    flags.add(parser, PlotOptions)
    output.add_file(parser, "the .png, .svg or .pdf to write")
    flags.add(parser, *_OPTIONS[1:], BudgetOptions)
    flags.add_model(parser, several=True, required=False)


def run(typed: argparse.Namespace) -> int:
    from symcount.api.model import compute_optimal

    options, status = flags.given(typed, *_OPTIONS, NameOptions, WriteOptions), 0
    if budget := flags.given(typed, BudgetOptions):
        if typed.model or typed.set or options.keys() - {"width", "force"}:
            raise SymcountError(
                "the plot of a loss law takes no model, and only --width; drop the rest"
            )
        picture = compute_optimal(**budget).plot(typed.output, **options)
    elif typed.model is None:
        raise SymcountError("missing MODEL, or --runs for a loss law; see symcount plot --help")
    else:
        first, *others = flags.load_models(typed)
        picture = first.plot(path=typed.output, others=others, **options)
        status = max(output.status_of(model.count()) for model in (first, *others))
    output.announce(typed.output)
    print(f"Caption: {picture.caption}")
    return status
