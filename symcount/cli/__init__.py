"""The command. Each subcommand is a module with `configure` and `run`, imported only when used."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from symcount import __version__
from symcount.cli.flags import FAILED_CHECK
from symcount.cli.output import NoAnswerError, directed
from symcount.cli.parser import Parser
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
  symcount count --help

exit status: 0 success, 1 a failed check, 2 bad input, 3 an incomplete count"""


def _overview() -> Parser:
    parser = Parser(
        prog="symcount",
        description="Parameters, MACs and memory of a neural network, as exact closed forms.",
        epilog=_EPILOG,
    )
    parser.add_argument("--version", action="version", version=f"symcount {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser


def _run(name: str, words: Sequence[str]) -> int:
    if name == "help":
        return _run(words[0], ["--help"]) if words else _run("--help", [])
    if name in ("-h", "--help", "--version"):
        _overview().parse_args([name])
    if name.startswith("-") or (os.path.exists(name) and name not in COMMANDS):  # noqa: PTH110
        raise SymcountError(f"a command comes before {name}, as in symcount count MODEL")
    if name not in COMMANDS:
        raise unknown_name("command", name, COMMANDS)
    module = import_module(f"symcount.cli.commands.{name}")
    summary, _, examples = (module.__doc__ or "").partition("\n\n")
    parser = Parser(prog=f"symcount {name}", description=summary, epilog=examples)
    module.configure(parser)
    return directed(module.run, parser.read(words))


def _prepare_process() -> None:
    gc.disable()  # a run is short and frees little; collections would take a third of it
    # A cancelled CI job sends SIGTERM. Unwinding removes the files that are half written.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


def _refuse(message: str, status: int = BAD_INPUT) -> int:
    from symcount.render.text import printable

    print(f"symcount: {printable(message)}", file=sys.stderr)
    return status


def _drop_output() -> None:
    """What could not be written must go somewhere, or Python's last flush fails too."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    name, *words = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    if argv is None:
        _prepare_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        status = _run(name, words)
        print(end="", flush=True)
    except NoAnswerError as error:
        return _refuse(str(error), FAILED_CHECK)
    except SymcountError as error:
        return _refuse(str(error))
    except BrokenPipeError:
        _drop_output()
        return BROKEN_PIPE
    except OSError as error:
        if error.filename is None:  # standard output, on a full disk
            _drop_output()
        return _refuse(f"{error.filename or 'cannot write'}: {error.strerror or error}")
    except KeyboardInterrupt:
        return INTERRUPTED
    return status
