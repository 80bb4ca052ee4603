"""The flags that say how a model is run, for the subcommands that take metrics."""

import argparse
from typing import Any

from symcount.errors import SymcountError

_FLAGS = {
    "dtype": ("TYPE", "of weights and activations: fp32, bf16, fp16, fp8 (default: the model's)"),
    "weight_dtype": ("TYPE", "of the weights alone: int8, int4…"),
    "cache_dtype": ("TYPE", "of the key-value cache alone"),
    "attention": ("KIND", "fused, or eager: with every score in memory"),
    "recompute": ("WHAT", "in training: none, selective (attention) or full (every block)"),
    "convention": ("PAPER", "count as kaplan, chinchilla, chinchilla-table or megatron does"),
}


def add_setup(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("how the model is run")
    for name, (metavar, text) in _FLAGS.items():
        group.add_argument("--" + name.replace("_", "-"), metavar=metavar, help=text)
    group.add_argument("--dropout", action="store_true", help="train a transformer with dropout")


def add_metrics(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--metric",
        metavar="NAME",
        action="append",
        default=[],
        help="a further metric, such as kv_cache, peak_memory or training_flops, or 'all' "
        "(may be repeated)",
    )
    add_setup(parser)


def check_flags(options: argparse.Namespace) -> None:
    """Refuse a flag that would change nothing that is shown."""
    given = [name for name, value in setup_of(options).items() if value]
    if given and not (options.metric or options.convention):
        flag = "--" + given[0].replace("_", "-")
        raise SymcountError(f"{flag} changes neither parameters nor MACs; add a --metric")


def setup_of(options: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in (*_FLAGS, "dropout")}
