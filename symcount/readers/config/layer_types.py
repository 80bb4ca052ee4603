"""Blocks of several kinds in one model, as the list that a `repeat` cycles through."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from symcount.errors import SymcountError
from symcount.readers.config.table import (
    Config,
    NotModelledError,
    Reader,
    flag,
    not_modelled,
    numbers,
    size,
)
from symcount.readers.spec.layers.repeat import MAX_PERIOD

MAX_LISTED_BLOCKS = 16 * MAX_PERIOD
SLIDES = {"sliding_attention": True, "chunked_attention": True, "full_attention": False}
Kind = TypeVar("Kind")
Usual = Callable[[Config], list[bool]]


def block_count(config: Config) -> int:
    """The depth, where each block is looked at in turn."""
    blocks: int = config["L"]
    if blocks > MAX_LISTED_BLOCKS:
        raise SymcountError(f"blocks of several kinds may be {MAX_LISTED_BLOCKS:,} at most")
    return blocks


def shortest_cycle(values: list[Kind], key: str) -> list[Kind]:
    """The shortest list that, repeated, gives `values`."""
    for period in range(1, MAX_PERIOD + 1):
        if values[period:] == values[:-period]:
            return values[:period]
    raise NotModelledError(f"{key}: a pattern that takes over {MAX_PERIOD} blocks is not modelled")


def each_block(config: Config, of_block: Callable[[int], Kind], key: str) -> list[Kind]:
    return shortest_cycle(list(map(of_block, range(max(block_count(config), 1)))), key)


def kinds_named(names: object, meanings: Mapping[str, Kind], key: str) -> list[Kind]:
    if not isinstance(names, list | str) or len(names) > MAX_LISTED_BLOCKS:
        raise SymcountError(f"{key}: expected a list of {MAX_LISTED_BLOCKS:,} blocks at most")
    for name in names:
        if name not in tuple(meanings):
            raise not_modelled(key, name)
    return [meanings[name] for name in names]


def layer_types(
    config: Config, meanings: Mapping[str, Kind], spellings: str = "layer_types"
) -> list[Kind] | None:
    """Each block's kind, if the config lists them."""
    key = config.find(spellings)
    if key is None or config.keys[key] is None:
        return None
    kinds = kinds_named(config.keys[key], meanings, config.prefix + key)
    if len(kinds) != config["L"]:
        raise SymcountError(f"{config.prefix}{key}: expected one for each of {config['L']} layers")
    return kinds


def all_but_each(period: Any) -> Usual:
    def read(config: Config) -> list[bool]:
        length = config.read(period)
        if length > MAX_PERIOD:
            raise NotModelledError(f"a pattern that takes over {MAX_PERIOD} blocks is not modelled")
        return [True] * (length - 1) + [False]

    return read


def after(key: str, default: int) -> Usual:
    def read(config: Config) -> list[bool]:
        first = size(key, default, least=0)(config)
        return each_block(config, lambda i: i >= first, key)

    return read


def sliding(
    default: int | None, usual: Usual | None = None, switch: str = "", key: str = "sliding_window"
) -> dict[str, Reader]:
    """The window, and which blocks have it: as `layer_types` or else `usual` says, or all."""
    window = size(key, default or False, null=False)

    def windows(config: Config) -> list[Any]:
        if (switch and not flag(switch, False)(config)) or not window(config):
            return [False]
        kinds = layer_types(config, SLIDES) or (usual(config) if usual else [True])
        return [slides and "window" for slides in shortest_cycle(kinds, "layer_types")]

    return {"windows": windows, "window": lambda c: window(c) if any(windows(c)) else 1}


def window_sizes(config: Config) -> list[Any]:
    """The windows as numbers, for a spec that has no symbol for them."""
    usual = sliding(None)
    return [slides and usual["window"](config) for slides in usual["windows"](config)]


def sparse_blocks(config: Config) -> list[str]:
    step = size("decoder_sparse_step", 1)(config)
    dense = numbers(config, "mlp_only_layers") or []

    def mlp(i: int) -> str:
        return "sparse" if config["E"] and (i + 1) % step == 0 and i not in dense else "dense"

    if dense:
        return each_block(config, mlp, "mlp_only_layers")
    return shortest_cycle([mlp(i) for i, _ in enumerate(all_but_each(step)(config))], "")
