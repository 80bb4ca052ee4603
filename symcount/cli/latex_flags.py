"""The flags that go with `--format latex`, the same in every subcommand that has it."""

import argparse
from typing import Any

from symcount.cli.flags import assignments
from symcount.errors import SymcountError


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("with --format latex")
    group.add_argument("--standalone", action="store_true", help="a whole document, not a fragment")
    group.add_argument("--columns", type=int, choices=[1, 2], help="of your paper; default: 1")
    group.add_argument(
        "--rename",
        metavar="SYMBOL=NAME",
        action="append",
        default=[],
        help=r"write a symbol as your paper does: d=d_model, 'L=\ell'; may be repeated",
    )


def check_flags(options: argparse.Namespace) -> None:
    for flag in ("standalone", "columns", "rename"):
        if getattr(options, flag) and options.format != "latex":
            raise SymcountError(f"--{flag} is for LaTeX; add --format latex")


def page_of(options: argparse.Namespace) -> dict[str, Any]:
    """The keywords of every `latex` method."""
    rename = assignments("--rename", options.rename, "d=d_model")
    return {"columns": options.columns or 1, "standalone": options.standalone, "rename": rename}
