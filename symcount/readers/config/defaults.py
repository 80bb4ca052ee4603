"""The sizes that a config leaves to transformers' defaults, on purpose or by mistake."""

from collections.abc import Iterator

from symcount.errors import SymcountError
from symcount.readers.config.table import Config, Default, expected

# What one family or another calls the width, the depth, the heads, the MLP and the vocabulary.
_MAIN_SIZES = (
    ("hidden_size", "d_model", "n_embd", "dim", "n_embed", "embed_dim", "model_dim", "hidden_dim"),
    ("num_hidden_layers", "n_layer", "n_layers", "num_layers", "depth", "num_blocks"),
    ("num_attention_heads", "n_head", "n_heads", "num_heads"),
    ("intermediate_size", "d_ff", "ffn_dim", "ffn_hidden_size", "n_inner", "mlp_dim"),
    ("vocab_size", "n_vocab", "vocabulary_size", "num_tokens"),
)


def _is_misspelling(name: str, key: str) -> bool:
    from difflib import SequenceMatcher

    return abs(len(name) - len(key)) < 3 and SequenceMatcher(None, name, key).ratio() > 0.88


def _refuse_mistake(default: Default) -> None:
    """A main size that is null, or that stands under a name which the family does not read."""
    config, key = default.config, default.key
    synonyms = next((names for names in _MAIN_SIZES if key in names), None)
    if synonyms is None:
        return
    if key in config.keys:
        raise expected(config.prefix + key, "a whole number", None)
    for name, value in config.keys.items():
        is_ignored = type(value) is int and config.prefix + name not in config.asked
        if not is_ignored or value == default.value:
            continue
        if name in synonyms or _is_misspelling(name, key):
            raise SymcountError(
                f"{config.prefix}{name}: this family does not read it, and would take {key} "
                f"as {default.value:,}; rename it to {key}"
            )


def notes_on_defaults(config: Config) -> Iterator[str]:
    """Call it when all of the config has been read."""
    for default in config.defaults.values():
        _refuse_mistake(default)
    if taken := [f"{key} = {default.value:,}" for key, default in config.defaults.items()]:
        yield f"The config leaves these to transformers' defaults: {', '.join(taken)}."
