"""Gemma 4's language model, whose blocks differ in head size and in whose cache they read."""

from typing import Any

from symcount.readers.config.decoders import stack
from symcount.readers.config.layer_types import SLIDES, block_count, layer_types, shortest_cycle
from symcount.readers.config.table import (
    Config,
    NotModelledError,
    Reader,
    activation,
    flag,
    not_modelled,
    required,
    size,
)


def _blocks(config: Config) -> list[str]:
    usual = [(i + 1) % 6 > 0 for i in range(block_count(config))]
    slides = [*(layer_types(config, SLIDES) or usual)[:-1], False]  # The last is always global.
    return ["local" if is_local else "global" for is_local in slides]


def _global_sizes(config: Config) -> Config:
    """The keys that the global blocks override."""
    if "per_layer_config" not in config.keys:
        heads = config.keys.get("num_global_key_value_heads") if config["values_are_keys"] else None
        head = size("global_head_dim", 512)(config)
        return Config({"head_dim": head, "num_key_value_heads": heads}, {})
    given = config.keys["per_layer_config"] or {}
    refusal = not_modelled(f"{config.prefix}per_layer_config", given)
    if not isinstance(given, dict) or not all(key.isdecimal() for key in given):
        raise refusal
    first: object = next(iter(given.values()), {})
    if not isinstance(first, dict) or first.keys() - {"head_dim", "num_key_value_heads"}:
        raise refusal
    alike = {str(i): first for i, kind in enumerate(_blocks(config)) if kind == "global"}
    if given and {key.lstrip("0") or "0": sizes for key, sizes in given.items()} != alike:
        raise refusal
    return Config(first, {})


def _of_global_blocks(key: str, symbol: str) -> Reader:
    return lambda config: size(key, lambda _: config[symbol])(_global_sizes(config))


def _early_mixers(config: Config) -> list[str]:
    blocks = _blocks(config)
    if config["Ls"]:
        blocks = blocks[: -config["Ls"]]
        if blocks[-2:] != ["local", "global"]:
            raise NotModelledError(
                "num_kv_shared_layers: only sharing that begins after a sliding and a full block "
                "is modelled"
            )
        blocks = blocks[:-2]
    return shortest_cycle(blocks or ["local"], "layer_types")


def _late_mixers(config: Config) -> list[str]:
    return [f"late_{kind}" for kind in shortest_cycle(_blocks(config)[-config["Ls"] :], "")]


def _if_sparse(key: str) -> Reader:
    return lambda config: required(key)(config) if config["sparse"] else 1


_BLOCK_EMBEDDING = size("hidden_size_per_layer_input", 256, null=0, least=0)
TEXT: dict[str, Any] = stack(2304, 9216, 8, 30, 262144) | {
    "L": size("num_hidden_layers", 30),
    "kv": size("num_key_value_heads", 4),
    "dh": size("head_dim", 256),
    "kg": _of_global_blocks("num_key_value_heads", "kv"),
    "dg": _of_global_blocks("head_dim", "dh"),
    "window": size("sliding_window", 512),
    "values_are_keys": flag("attention_k_eq_v", False),
    "causal": lambda config: config.keys.get("use_bidirectional_attention") != "all",
    "attention_bias": flag("attention_bias", False),
    "p": lambda config: _BLOCK_EMBEDDING(config) or 1,
    "Vp": size("vocab_size_per_layer_input", 262144),
    "block_embeddings": lambda config: _BLOCK_EMBEDDING(config) > 0,
    "sparse": flag("enable_moe_block", False),
    "fe": _if_sparse("moe_intermediate_size"),
    "E": _if_sparse("num_experts"),
    "k": _if_sparse("top_k_experts"),
    "Ls": size("num_kv_shared_layers", 0, least=0),
    "reuses": lambda config: config["Ls"] > 0,
    "early_blocks": lambda config: "L - Ls - 2" if config["Ls"] else "L",
    "mixers": _early_mixers,
    "late_mixers": _late_mixers,
    "late_hidden": lambda config: "2*f" if flag("use_double_wide_mlp", False)(config) else "f",
    "activation": activation("hidden_activation", "gelu_pytorch_tanh"),
    "tied": flag("tie_word_embeddings", True),
}
