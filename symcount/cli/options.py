"""The flags that mean the same in every subcommand."""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from symcount.errors import SymcountError

if TYPE_CHECKING:
    from symcount.analysis.ledger import Ledger
    from symcount.model import Model

FAILED_CHECK, INCOMPLETE = 1, 3
MODEL_HELP = "an ONNX file, a JSON spec, a Hugging Face config or its folder, or a built-in name"
_LIFTING_SWITCHES = {
    "--separate-widths": "give each independent width its own symbol",
    "--free-sizes": "give symbols to classes, vocabulary, kernels and patches too",
    "--fixed-heads": "grow the head size, not the number of heads",
    "--grow-groups": "give grouped convolutions more groups, not wider ones",
}
_LIFTING_PATTERNS = {
    "--keep-width": "these layers keep their output width",
    "--grow-width": "these layers' output width grows, though no layer consumes it",
    "--not-repeated": "these layers belong to no stage",
}


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    add_sizes(parser)


def add_sizes(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("sizes and parameters (each may be repeated)")
    for flag, metavar, text in (
        ("--set", "SYMBOL=VALUE", "set a symbol, to a number or an expression: d=96, W=H"),
        ("--input", "NAME=SHAPE", "size an input: image=1x3x224x224"),
        ("--freeze", "PATTERN", "mark layers as frozen: layer1, 'encoder.*'"),
        ("--as-parameter", "PATTERN", "count these stored tensors as parameters"),
        ("--as-constant", "PATTERN", "do not count these stored tensors as parameters"),
    ):
        group.add_argument(flag, metavar=metavar, action="append", default=[], help=text)
    group = parser.add_argument_group("lifting an export to other widths and depths")
    for flag, text in _LIFTING_SWITCHES.items():
        group.add_argument(flag, action="store_true", help=text)
    for flag, text in _LIFTING_PATTERNS.items():
        group.add_argument(flag, metavar="PATTERN", action="append", default=[], help=text)


def add_format(parser: argparse.ArgumentParser, formats: Sequence[str]) -> None:
    parser.add_argument(
        "--format", choices=formats, default=formats[0], help="default: %(default)s"
    )


def assignments(flag: str, words: Sequence[str], example: str) -> dict[str, str]:
    """NAME=VALUE pairs. A name that is given twice must have one value."""
    found: dict[str, str] = {}
    for word in words:
        name, _, value = (part.strip() for part in word.rpartition("="))
        if not value or (not name and flag != "--input"):
            raise SymcountError(f"{flag} {word}: write it as {flag} {example}")
        if found.setdefault(name, value) != value:
            raise SymcountError(
                f"{flag} gives {name} twice, as {found[name]} and {value}; keep one"
            )
    return found


def load_model(options: argparse.Namespace, source: str | None = None) -> Model:
    """`source`, by default the MODEL argument, with the flags of `add_sizes` applied."""
    from symcount.model import load

    sizes = assignments("--set", options.set, "d=96")
    inputs = assignments("--input", options.input, "image=1x3x224x224")
    model = load(source or options.model).at(sizes, inputs=inputs).freeze(*options.freeze)
    names = (flag[2:].replace("-", "_") for flag in (*_LIFTING_SWITCHES, *_LIFTING_PATTERNS))
    model = model.lifting(**{name: getattr(options, name) for name in names})
    return model.reclassify(parameters=options.as_parameter, constants=options.as_constant)


def print_json(record: object) -> None:
    print(json.dumps(record, indent=2))


def status_of(*ledgers: Ledger) -> int:
    return INCOMPLETE if any(ledger.uncounted for ledger in ledgers) else 0
