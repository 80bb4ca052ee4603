"""The families of decoder-only language models."""

from collections.abc import Callable
from typing import Any

from symcount.errors import SymcountError
from symcount.readers.config.table import (
    Config,
    Family,
    Head,
    Reader,
    activation,
    expected,
    flag,
    labels,
    pattern,
    rotary_share,
    size,
    whole,
)

BARE = Head({"head": "identity"}, {"last_hidden_state": "head"})
LANGUAGE_MODEL = Head({"head": "language_model"})
TOKEN_CLASSIFIER = Head({"head": "token_classifier", "K": labels})
HEADS = {
    "Model": BARE,
    "ForCausalLM": LANGUAGE_MODEL,
    "ForSequenceClassification": Head({"head": "last_token_classifier", "K": labels}),
    "ForTokenClassification": TOKEN_CLASSIFIER,
    "ForQuestionAnswering": Head({"head": "span_finder"}),
}
_REACH = {"sliding_attention": "window", "full_attention": False}


def stack(d: int, f: Any, h: int, blocks: int, vocabulary: int) -> dict[str, Any]:
    """The five sizes that most families spell alike, with one family's defaults."""
    return {
        "d": size("hidden_size", d),
        "f": size("intermediate_size", f),
        "h": size("num_attention_heads", h),
        "L": size("num_hidden_layers", blocks, least=0),
        "V": size("vocab_size", vocabulary),
    }


def _llama(
    *sizes: int, kv: int | None = None, dh: int | None = None, tied: bool = False
) -> dict[str, Any]:
    def heads(config: Config) -> Any:
        return config["h"]

    def even_share(config: Config) -> Any:
        return config["d"] // config["h"]

    return stack(*sizes) | {
        "kv": size("num_key_value_heads", kv or heads, null=heads),
        "dh": size("head_dim", dh or even_share, null=even_share),
        "tied": flag("tie_word_embeddings", tied),
        "activation": activation("hidden_act", "silu"),
    }


def _listed_windows(config: Config) -> list[Any]:
    kinds = config.keys["layer_types"]
    if not isinstance(kinds, list) or len(kinds) != config["L"]:
        raise SymcountError(f"layer_types: expected one for each of {config['L']} layers")
    for kind in kinds:
        if kind not in tuple(_REACH):
            raise expected("layer_types", " or ".join(_REACH), kind)
    return pattern(len(kinds), lambda i: _REACH[kinds[i]], "layer_types") if kinds else [False]


def _sliding(
    default: int | None, usual: Callable[[Config], list[Any]] | None = None, switch: str = ""
) -> dict[str, Reader]:
    """The window, and which blocks have it: all, or as `layer_types` or else `usual` says."""
    window = size("sliding_window", default or False, null=False)

    def windows(config: Config) -> list[Any]:
        if (switch and not flag(switch, False)(config)) or not window(config):
            return [False]
        if usual is None:
            return ["window"]
        return usual(config) if config.keys.get("layer_types") is None else _listed_windows(config)

    return {"windows": windows, "window": lambda c: window(c) if any(c["windows"]) else 1}


def _late_blocks(config: Config) -> list[Any]:
    first = size("max_window_layers", 28, least=0)(config)
    return pattern(config["L"], lambda i: i >= first and "window", "max_window_layers")


def _all_but_each_nth(config: Config) -> list[Any]:
    period = size("sliding_window_pattern _sliding_window_pattern", 6)(config)
    return pattern(period, lambda i: i + 1 < period and "window", "sliding_window_pattern")


def _sparse_blocks(config: Config) -> list[str]:
    step, dense = size("decoder_sparse_step", 1)(config), config.keys.get("mlp_only_layers") or []
    if not isinstance(dense, list):
        raise expected("mlp_only_layers", "a list", dense)
    numbers = {whole("mlp_only_layers", number, 0) for number in dense}

    def mlp(i: int) -> str:
        return "sparse" if config["E"] and (i + 1) % step == 0 and i not in numbers else "dense"

    return pattern(config["L"] if numbers else step, mlp, "mlp_only_layers")


_ATTENTION_BIAS = dict.fromkeys(("qkv_bias", "out_bias"), flag("attention_bias", False))
_QWEN_WINDOWS = _sliding(4096, _late_blocks, "use_sliding_window")
_GEMMA = _ATTENTION_BIAS | {
    "activation": activation("hidden_activation", "gelu_pytorch_tanh"),
    "causal": lambda config: not flag("use_bidirectional_attention", False)(config),
}

_LIKE_LLAMA: dict[str, dict[str, Any]] = {
    "llama": _llama(4096, 11008, 32, 32, 32000)
    | _ATTENTION_BIAS
    | {"mlp_bias": flag("mlp_bias", False)},
    "mistral": _llama(4096, 14336, 32, 32, 32000, kv=8) | _sliding(4096, lambda config: ["window"]),
    "qwen2": _llama(4096, 22016, 32, 32, 151936, kv=32) | _QWEN_WINDOWS | {"qkv_bias": True},
    "qwen3": _llama(4096, 22016, 32, 32, 151936, kv=32, dh=128)
    | _QWEN_WINDOWS
    | _ATTENTION_BIAS
    | {"qk_norm": True},
    "gemma": _llama(3072, 24576, 16, 28, 256000, kv=16, dh=256, tied=True) | _GEMMA,
    "gemma2": _llama(2304, 9216, 8, 26, 256000, kv=4, dh=256, tied=True)
    | _GEMMA
    | _sliding(4096, lambda config: ["window", False])
    | {"sandwich": True},
    "gemma3_text": _llama(2304, 9216, 8, 26, 262208, kv=4, dh=256, tied=True)
    | _GEMMA
    | _sliding(4096, _all_but_each_nth)
    | {"sandwich": True, "qk_norm": True},
    "phi3": _llama(3072, 8192, 32, 32, 32064)
    | _sliding(None)
    | {"fused": True, "rotary_share": rotary_share("partial_rotary_factor", 1)},
}
_LIKE_MIXTRAL: dict[str, dict[str, Any]] = {
    "mixtral": _llama(4096, 14336, 32, 32, 32000, kv=8)
    | _sliding(None)
    | {
        "fe": size("intermediate_size", 14336),
        "E": size("num_local_experts num_experts", 8),
        "k": size("num_experts_per_tok", 2),
    },
    "qwen3_moe": _llama(2048, 6144, 32, 24, 151936, kv=4)
    | _sliding(4096, switch="use_sliding_window")
    | _ATTENTION_BIAS
    | {
        "fe": size("moe_intermediate_size", 768),
        "E": size("num_local_experts num_experts", 128, least=0),
        "k": size("num_experts_per_tok", 8),
        "mlps": _sparse_blocks,
        "qk_norm": True,
    },
}
_DEEPSEEK = stack(7168, 18432, 128, 61, 129280) | {
    "fe": size("moe_intermediate_size", 2048),
    "rq": size("q_lora_rank", 1536),
    "q_rank": lambda config: config.keys.get("q_lora_rank", 1) is not None and "rq",
    "rkv": size("kv_lora_rank", 512),
    "dh": size("qk_nope_head_dim", 128),
    "dr": size("qk_rope_head_dim", 64),
    "dv": size("v_head_dim", 128),
    "Ld": lambda config: min(size("first_k_dense_replace", 3, least=0)(config), config["L"]),
    "E": size("n_routed_experts num_local_experts", 256),
    "k": size("num_experts_per_tok", 8),
    "Es": size("n_shared_experts", 1, null=0, least=0),
    "shared_hidden": lambda config: config["Es"] > 0 and "Es*fe",
    "attention_bias": flag("attention_bias", False),
    "tied": flag("tie_word_embeddings", False),
    "activation": activation("hidden_act", "silu"),
}
_GPT2 = {
    "d": size("n_embd hidden_size", 768),
    "f": size("n_inner", lambda config: 4 * config["d"]),
    "h": size("n_head num_attention_heads", 12),
    "L": size("n_layer num_hidden_layers", 12, least=0),
    "V": size("vocab_size", 50257),
    "P": size("n_positions max_position_embeddings", 1024),
    "S": lambda config: min(config["P"], 1024),
    "tied": flag("tie_word_embeddings", True),
    "activation": activation("activation_function", "gelu_new"),
}
_NEOX = stack(6144, 24576, 64, 44, 50432) | {
    "parallel": flag("use_parallel_residual", True),
    "attention_bias": flag("attention_bias", True),
    "rotary_share": rotary_share("rotary_pct", 0.25),
    "tied": flag("tie_word_embeddings", False),
    "activation": activation("hidden_act", "gelu"),
}
_OPT = stack(768, None, 12, 12, 50272) | {
    "f": size("ffn_dim", 3072),
    "e": size("word_embed_proj_dim", lambda config: config["d"]),
    "project": lambda config: config["e"] != config["d"],
    "P": size("max_position_embeddings", 2048),
    "S": lambda config: min(config["P"], 2048),
    "pre_norm": flag("do_layer_norm_before", True),
    "final_norm": lambda c: c["pre_norm"] and not flag("_remove_final_layer_norm", False)(c),
    "affine": flag("layer_norm_elementwise_affine", True),
    "bias": flag("enable_bias", True),
    "tied": flag("tie_word_embeddings", True),
    "activation": activation("activation_function", "relu"),
}


def _classes(model_type: str) -> tuple[str, ...]:
    return model_type.replace("_", ""), model_type.removesuffix("_text")


FAMILIES = {
    **{name: Family("llama3_8b", _classes(name), t, HEADS) for name, t in _LIKE_LLAMA.items()},
    **{name: Family("mixtral_8x7b", _classes(name), t, HEADS) for name, t in _LIKE_MIXTRAL.items()},
    "deepseek_v3": Family("deepseek_v3", ["DeepseekV3"], _DEEPSEEK, HEADS, {"moe_layer_freq": 1}),
    "gpt2": Family("gpt2", ["GPT2"], _GPT2, HEADS | {"LMHeadModel": LANGUAGE_MODEL}),
    "gpt_neox": Family("pythia_1_4b", ["GPTNeoX"], _NEOX, HEADS),
    "opt": Family("opt_350m", ["OPT"], _OPT, HEADS),
}
