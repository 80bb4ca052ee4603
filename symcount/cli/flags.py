"""The flags that mean the same in every subcommand."""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from symcount.errors import SymcountError

if TYPE_CHECKING:
    from symcount.api import Model
    from symcount.ledger.ledger import Ledger

FAILED_CHECK, INCOMPLETE = 1, 3
MODEL_HELP = (
    "an ONNX file, a JSON spec, a Hugging Face config, its folder or hf:ORG/NAME, "
    "or a name from `symcount specs`"
)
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


_NEXT_ASSIGNMENT = re.compile(r"[,;]\s*(?=\w+\s*=)")


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL [options]"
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


def add_provider(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--provider", help="ONNX Runtime's execution provider (default: cpu)")


def add_threads(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", metavar="N", type=int, help="default: one a physical core")


def add_sweep(parser: argparse.ArgumentParser, text: str) -> None:
    parser.add_argument(
        "--sweep",
        metavar="SYMBOL=VALUES",
        action="append",
        default=[],
        help=f"{text}: L=2,4,8 or d=64:1024:64 or S=128:8192:x2 (may be repeated)",
    )


def assignments(flag: str, words: Sequence[str], example: str) -> dict[str, str]:
    """NAME=VALUE pairs, also as H=W=224 and d=96,L=2. A name must have one value."""
    found: dict[str, str] = {}
    if flag not in ("--input", "--rename"):
        words = [part for word in words for part in _NEXT_ASSIGNMENT.split(word)]
    for word in words:
        # An input's name may hold an equals sign, and so may LaTeX.
        parts = {"--input": word.rsplit("=", 1), "--rename": word.split("=", 1)}
        *names, value = map(str.strip, parts.get(flag, word.split("=")))
        names = names or [""]  # a model's only input needs no name
        if not value or ("" in names and flag != "--input"):
            raise SymcountError(f"{flag} {word}: write it as {flag} {example}")
        for name in names:
            if found.setdefault(name, value) != value:
                raise SymcountError(
                    f"{flag} gives {name or 'the input'} twice, as {found[name]} and {value}; "
                    "keep one"
                )
    return found


def load_models(options: argparse.Namespace, *sources: str) -> list[Model]:
    """With the flags of `add_sizes` applied."""
    from symcount.api import load

    sizes = assignments("--set", options.set, "d=96")
    inputs = assignments("--input", options.input, "image=1x3x224x224")
    names = (flag[2:].replace("-", "_") for flag in (*_LIFTING_SWITCHES, *_LIFTING_PATTERNS))
    lifting = {name: getattr(options, name) for name in names}
    models = list(map(load, sources))
    for_exports = [name for name, own in lifting.items() if own and name != "separate_widths"]
    if for_exports and not any(model.network.is_export for model in models):
        raise SymcountError(
            f"{sources[0]}: --{for_exports[0].replace('_', '-')} is for ONNX files; "
            "a spec or a config has symbols of its own, so use --set"
        )
    return [
        model.at(sizes, inputs=inputs)
        .freeze(*options.freeze)
        .lifting(**lifting)
        .reclassify(parameters=options.as_parameter, constants=options.as_constant)
        for model in models
    ]


def load_model(options: argparse.Namespace) -> Model:
    return load_models(options, options.model)[0]


def given(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of these flags that were typed, so that each default stands once, in the API."""
    flags = {name: getattr(options, name) for name in names}
    return {name: own for name, own in flags.items() if own is not None and own is not False}


def print_json(record: object) -> None:
    print(json.dumps(record, indent=2))


def status_of(*ledgers: Ledger) -> int:
    return INCOMPLETE if any(ledger.uncounted for ledger in ledgers) else 0
