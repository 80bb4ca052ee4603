"""Check a model in ONNX Runtime: shapes, dynamic axes, weights, architecture and values.

example:
  symcount verify model.onnx
  symcount verify model.onnx --against config.json --reference io.npz

exit status: 0 passed (warnings allowed), 1 an error was found, 2 bad input
"""

import argparse

from symcount.api.options import AgainstOptions, ProviderOptions, VerifyOptions
from symcount.cli import flags, output
from symcount.cli.parser import Parser
from symcount.progress import progress_line

_OPTIONS = (AgainstOptions, VerifyOptions, ProviderOptions)


def configure(parser: Parser) -> None:
    flags.add(parser, *_OPTIONS)
    output.add_format(parser)
    flags.add_model(parser)


def run(typed: argparse.Namespace) -> int:
    with progress_line() as progress:
        verdict = flags.load_model(typed).verify(progress=progress, **flags.given(typed, *_OPTIONS))
    output.show(verdict, typed)
    return 0 if verdict.ok else output.FAILED_CHECK
