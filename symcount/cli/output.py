"""`--format`, `-o` and `--force`: what a subcommand writes, and where."""

import argparse
import io
import os
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout

from symcount.cli.parser import choice
from symcount.errors import SymcountError

_BY_SUFFIX = {".json": "json", ".csv": "csv", ".md": "markdown", ".tex": "latex"}
_MADE_BY = {".pdf": "plot", ".png": "plot", ".svg": "plot", ".html": "report", ".onnx": "build"}


class NoAnswerError(SymcountError):
    """A sound question that nothing answers: a failed check, and nothing to write."""


def add_file(parser: argparse.ArgumentParser, text: str, *, required: bool = True) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", required=required, help=text)
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")


def add_format(parser: argparse.ArgumentParser, *formats: str) -> None:
    """For a subcommand that prints its answer, as text, as JSON or in these formats."""
    offered = ["text", "json", *formats]
    parser.add_argument("--format", **choice("format", offered), help="default: text, or by -o")
    add_file(parser, "write here; its suffix sets the default format", required=False)
    parser.set_defaults(formats=offered)


def _format_of(path: str, offered: Sequence[str]) -> str:
    suffix = os.path.splitext(path)[1].lower()  # noqa: PTH122  (pathlib would slow --help)
    if suffix in _MADE_BY:
        raise SymcountError(f"{path}: this writes text; symcount {_MADE_BY[suffix]} makes {suffix}")
    name = _BY_SUFFIX.get(suffix, "text")
    if name not in offered:
        raise SymcountError(
            f"{path}: there is no {name} here; the formats are {', '.join(offered)}"
        )
    return name


def directed(run: Callable[[argparse.Namespace], int], options: argparse.Namespace) -> int:
    """Run a subcommand, with what it prints sent to `-o` if that is what `-o` is for."""
    if "formats" not in options:
        return run(options)
    options.format = options.format or _format_of(options.output or "", options.formats)
    if options.output in (None, "-"):
        return run(options)
    from symcount.files import new_file

    with (
        new_file(options.output, options.force) as file,
        io.TextIOWrapper(file, "utf-8", "backslashreplace") as stream,
        redirect_stdout(stream),
    ):
        status = run(options)
    announce(options.output)
    return status


def announce(path: str) -> None:
    from symcount.render.text import printable

    print(f"Wrote {printable(path)}")
