"""Write a runnable ONNX file with seeded weights. Input axes that you do not set stay dynamic.

example:
  symcount build tiny_cnn -o tiny.onnx
  symcount build gpt2 --set d=128 --set L=2 -o small.onnx --seed 1
  symcount build resnet50.onnx --set d=32 -o narrow.onnx --init orthogonal
"""

import argparse
import sys

from symcount.api.options import BuildOptions, WeightOptions, WriteOptions
from symcount.cli import flags, output
from symcount.cli.parser import Parser, choice

_OPTIONS = (WeightOptions, BuildOptions)


def configure(parser: Parser) -> None:
    flags.add(parser, *_OPTIONS)
    output.add_file(parser, "the .onnx file to write")
    formats = choice("format", ["text", "json"])
    parser.group("output").add_argument(
        "--format", **formats, default="text", help="of the summary"
    )
    flags.add_model(parser)


def run(typed: argparse.Namespace) -> int:
    options = flags.given(typed, *_OPTIONS, WriteOptions)
    built = flags.load_model(typed).build(typed.output, **options)
    built.write(sys.stdout, typed.format)
    return output.status_of(built)
