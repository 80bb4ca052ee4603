"""Flags made from the option classes, and models loaded as the flags say."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, get_args, get_origin

from symcount.api.options import (
    Amounts,
    Grid,
    LiftingOptions,
    ModelOptions,
    NameOptions,
    Names,
    Option,
    RunOptions,
    options_of,
)
from symcount.cli.parser import Parser, choice
from symcount.errors import SymcountError

if TYPE_CHECKING:
    from symcount.api.model import Model
    from symcount.api.results import Comparable, Comparison

_Answer = TypeVar("_Answer", bound="Comparable[Any]")

MODEL_HELP = (
    "an ONNX file, nets.py:build, a spec, a Hugging Face config, its folder or hf:ORG/NAME, "
    "or a name from `symcount specs`"
)
_NEXT_ASSIGNMENT = re.compile(r"[,;]\s*(?=\w+\s*=)")
_EXAMPLES = {"--input": "image=1x3x224x224", "--rename": "d=d_model"}


def _is_assignment(option: Option) -> bool:
    """Whether its values are typed as NAME=VALUE and passed on as a dict."""
    kinds = map(get_origin, (option.type, *get_args(option.type)))
    return option.type != Grid and Mapping in kinds


def _argument(option: Option) -> dict[str, Any]:
    flag = option.flag
    if option.type is bool:
        return {"action": "store_const", "const": not option.flag_name.startswith("--no-")}
    if flag.choices:
        return choice(f"value of {option.flag_name}", flag.choices)
    if option.type in (Names, Grid, Amounts) or _is_assignment(option):
        return {"metavar": flag.value, "action": "append"}
    bare = {"nargs": "?", "const": flag.bare} if flag.bare else {}
    return {
        "metavar": flag.value,
        "type": option.type if option.type in (int, float) else str,
        **bare,
    }


def add(parser: Parser, *classes: type) -> None:
    """A flag for each option, under its class's heading."""
    for group in classes:
        for option in options_of(group).values():
            parser.group(group.__doc__ or "").add_argument(
                option.flag_name,
                dest=option.keyword,
                help=option.flag.help.replace("%", "%%"),
                **_argument(option),
            )
            if option.flag.formerly:
                parser.renamed[option.flag.formerly] = option.flag_name


def given(typed: argparse.Namespace, *classes: type) -> dict[str, Any]:
    """The keywords for those of these classes' flags that were typed."""
    return {
        keyword: assignments(option.flag_name, value) if _is_assignment(option) else value
        for keyword, option in options_of(*classes).items()
        if (value := getattr(typed, keyword)) is not None
    }


def add_model(parser: Parser, *, several: bool = False, required: bool = True) -> None:
    """Call it last, so that a subcommand's own flags come first in its help."""
    parser.usage = f"%(prog)s MODEL{' [MODEL ...]' if several else ''} [options]"
    parser.add_argument("model", metavar="MODEL", nargs=None if required else "?", help=MODEL_HELP)
    if several:
        text = "more, for one table of all"
        parser.add_argument("others", metavar="MODEL", nargs="*", default=[], help=text)
        add(parser, NameOptions)
    add_sizes(parser)


def add_sizes(parser: Parser) -> None:
    parser.group(ModelOptions.__doc__ or "").add_argument(
        "--set",
        metavar="SYMBOL=VALUE",
        action="append",
        default=[],
        help="set a symbol, to a number or an expression: d=96, W=H",
    )
    add(parser, ModelOptions, LiftingOptions)


def assignments(flag: str, words: Sequence[str]) -> dict[str, str]:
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
            raise SymcountError(f"{flag} {word}: write it as {flag} {_EXAMPLES.get(flag, 'd=96')}")
        for name in names:
            if found.setdefault(name, value) != value:
                raise SymcountError(
                    f"{flag} gives {name or 'the input'} twice, as {found[name]} and {value}; "
                    "keep one"
                )
    return found


def load_each(typed: argparse.Namespace, *sources: str) -> list[Model]:
    """With the flags of `add_sizes` applied."""
    from symcount.api.model import load

    sizes, choices = assignments("--set", typed.set), given(typed, ModelOptions, LiftingOptions)
    models = list(map(load, sources))
    for_exports = [name for name in given(typed, LiftingOptions) if name != "separate_widths"]
    if for_exports and not any(model.is_export for model in models):
        raise SymcountError(
            f"{sources[0]}: --{for_exports[0].replace('_', '-')} is for ONNX files; "
            "a spec or a config has symbols of its own, so use --set"
        )
    return [model.at(sizes, **choices) for model in models]


def load_model(typed: argparse.Namespace) -> Model:
    return load_each(typed, typed.model)[0]


def load_models(typed: argparse.Namespace) -> list[Model]:
    """Those of `add_model(several=True)`. A size is set in each model that has the symbol."""
    from symcount.api.model import side_by_side

    models = load_each(typed, typed.model, *typed.others)
    return side_by_side(models) if typed.others else models


def ask_each(
    typed: argparse.Namespace, question: Callable[[Model], _Answer]
) -> _Answer | Comparison:
    """One model's answer, or one table of all if there are several or they are given names."""
    first, *others = map(question, load_models(typed))
    return first.beside(*others, names=typed.names) if others or typed.names else first


def require_metric(typed: argparse.Namespace) -> None:
    """Refuse a flag that would change nothing that is shown."""
    if (names := given(typed, RunOptions)) and not (
        typed.metrics or typed.convention or getattr(typed, "limits", None)
    ):
        flag = options_of(RunOptions)[next(iter(names))].flag_name
        raise SymcountError(f"{flag} changes neither parameters nor MACs; add a --metric")
