"""The command. Each subcommand is a module with `configure` and `run`, imported only when used."""

import argparse
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from symcount import __version__
from symcount.errors import SymcountError, unknown_name

COMMANDS = {
    "count": "the ledger: parameters and MACs, layer by layer",
    "formula": "parameters and MACs as closed forms",
    "scale": "the scaling law: leading terms, exponents, crossovers and sweeps",
    "solve": "the best architectures under a budget",
    "memory": "whether training or serving fits a device",
    "diff": "what changed between two models",
    "build": "write a runnable ONNX file",
    "verify": "check an export in ONNX Runtime",
    "time": "time inference in ONNX Runtime",
    "plot": "draw a picture of a model's costs",
    "report": "write an interactive page",
    "specs": "list the built-in architectures",
}
BAD_INPUT, INTERRUPTED, BROKEN_PIPE = 2, 130, 141
_EPILOG = """\
example:
  symcount count model.onnx --input image=1x3x224x224
  symcount formula gpt2

exit status: 0 success, 1 a failed check, 2 bad input, 3 an incomplete count"""


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        prog="symcount",
        description="Parameters, MACs and memory of a neural network, as exact closed forms.",
        epilog=_EPILOG,
        formatter_class=layout,
    )
    parser.add_argument("--version", action="version", version=f"symcount {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, formatter_class=layout, allow_abbrev=False
        )
        if name == chosen:
            module = import_module(f"symcount.cli.{name}")
            command.description, _, command.epilog = (module.__doc__ or "").partition("\n\n")
            module.configure(command)
            command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    if argv is None:
        gc.disable()  # a run is short and frees little; collections would take a third of it
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        if not words[0].startswith("-") and words[0] not in COMMANDS:
            raise unknown_name("command", words[0], COMMANDS)
        options = _parser(words[0]).parse_args(words)
        status: int = options.run(options)
        sys.stdout.flush()
    except SymcountError as error:
        from symcount.render.text import printable

        print(f"symcount: {printable(str(error))}", file=sys.stderr)
        return BAD_INPUT
    except BrokenPipeError:
        os.dup2(
            os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno()
        )  # or Python's last flush fails
        return BROKEN_PIPE
    except KeyboardInterrupt:
        return INTERRUPTED
    return status
