"""Count parameters and MACs, layer by layer.

example:
  symcount count resnet50.onnx --input image=1x3x224x224
  symcount count tiny_cnn --explain
  symcount count resnet50 --freeze stem --by op --sort macs
  symcount count gpt2 --metric kv_cache --dtype bf16
  symcount count resnet50 --limit 'macs<=5G' --limit 'bytes<=120MB'
  symcount count resnet50 -o layers.tex
  symcount count resnet50 vit_b_16 convnext_tiny -o table.tex
"""

import argparse

from symcount.api.options import (
    BaselineOptions,
    CountOptions,
    LimitOptions,
    MetricOptions,
    RunOptions,
    options_of,
)
from symcount.cli import flags, output
from symcount.cli.parser import Parser
from symcount.errors import SymcountError

_OF_ONE_MODEL = (CountOptions, LimitOptions, BaselineOptions)
_OPTIONS = (*_OF_ONE_MODEL, MetricOptions, RunOptions)
_NO_PLACE = {
    "csv": ["explain", "init"],
    "netron": ["explain", "init", "by", "sort", "metrics", "convention"],
}


def configure(parser: Parser) -> None:
    flags.add(parser, *_OPTIONS)
    output.add_format(parser, "csv", "netron")
    flags.add_model(parser, several=True)


def run(typed: argparse.Namespace) -> int:
    flags.require_metric(typed)
    options = flags.given(typed, *_OPTIONS)
    for name in _NO_PLACE.get(typed.format, ()):
        if name in options:
            flag = options_of(*_OPTIONS)[name].flag_name
            raise SymcountError(f"--format {typed.format} has no place for {flag}; drop one")
    if typed.others or typed.names:
        wrong = [
            own.flag_name for own in options_of(*_OF_ONE_MODEL).values() if own.keyword in options
        ]
        if typed.format == "netron":
            wrong.append("--format netron")
        if wrong:
            raise SymcountError(f"{wrong[0]} is for one model; drop it, or the other models")
    elif typed.format == "netron":
        count = flags.load_model(typed).count(**options)
        output.print_json(count.netron())
        return output.status_of(count)
    return output.show(flags.ask_each(typed, lambda model: model.count(**options)), typed)
