"""Finding layers by the names that transformers gives them, which a spec's need not be.

A name may be a module's path, a wildcard pattern or a regular expression, from a config that is
not trusted. It is never run as an expression: its words must occur in a layer's path, in order.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from symcount.errors import SymcountError

_MOST_ALTERNATIVES = 200_000
_LONGEST_NAME = 1024
_CONTAINERS = frozenset(
    ("re", "base_model", "model", "language_model", "transformer", "layers", "layer", "blocks",
     "block", "h", "weight")
)  # fmt: skip
# A spec's name, and what the families of transformers call the same module.
_SYNONYMS = {
    "attn": "self_attn self_attention attention linear_attn SelfAttention",
    "mlp": "feed_forward ffn block_sparse_moe DenseReluDense",
    "router": "gate",
    "shared": "shared_expert shared_experts",
    "shared_gate": "shared_expert_gate",
    "vision": "visual vision_tower vision_model",
    "projector": "multi_modal_projector",
    "embed": "embed_tokens wte word_embeddings",
    "lm_head": "embed_out",
    "q_proj": "query q",
    "k_proj": "key k",
    "v_proj": "value v",
    "qkv_proj": "c_attn query_key_value qkv Wqkv",
    "o_proj": "out_proj o c_proj dense",
    "gate_proj": "w1 wi_0",
    "up_proj": "w3 wi_1",
    "down_proj": "w2 wo",
    "fc1": "c_fc dense_h_to_4h wi dense",
    "fc2": "c_proj dense_4h_to_h wo dense",
}
_HALVES = {"encoder": "decoder", "decoder": "encoder"}
# Matrices that some families store side by side, as one.
FUSED = {"qkv_proj": ("q_proj", "k_proj", "v_proj"), "gate_up_proj": ("gate_proj", "up_proj")}


def words_of(path: str) -> tuple[str, ...]:
    """A path without its numbers, and without the modules that only hold others."""
    plain = re.sub(r"\\[a-zA-Z]|\[[^\[\]]*\]", " ", path)
    return tuple(word for word in re.findall(r"[^\W\d]\w*", plain) if word not in _CONTAINERS)


def _means(word: str, own: str) -> bool:
    return word == own or word in _SYNONYMS.get(own, "").split() or own in FUSED.get(word, ())


class ModulePattern(NamedTuple):
    words: tuple[str, ...]
    outside: tuple[str, ...]  # the parts of a model that it is not in, as "vision"

    def covers(self, path: Sequence[str]) -> bool:
        """Whether it names this module, or one around it."""
        if any(_means(own, part) for own in path for part in self.outside):
            return False
        rest = iter(path)
        found = all(any(_means(word, own) for own in rest) for word in self.words)
        return found and bool(self.words or self.outside)

    def names(self, path: Sequence[str]) -> bool:
        """Whether it names this very module."""
        return bool(self.words and path) and _means(self.words[-1], path[-1]) and self.covers(path)


def _alternatives(name: str) -> Iterator[str]:
    """With each (a|b) written out."""
    pending = [name]
    while pending:
        text = pending.pop()
        if group := re.search(r"\((?:\?:)?([^()]*)\)", text):
            options = group[1].split("|")
            pending += (text[: group.start()] + own + text[group.end() :] for own in options)
        else:
            yield from text.split("|")


def _pattern(text: str) -> tuple[ModulePattern, str]:
    """With the number of its block, if it has one. Each family names its blocks in its own way."""
    number = re.search(r"\.(\d+)\b", text)
    around, inside = (text[: number.start()], text[number.end() :]) if number else ("", text)
    words = [word for word in words_of(around) if _means(word, "vision") or "audio" in word]
    is_text = not words and (number or re.search(r"language_model|(^|model\W+)layers\W", text))
    outside = ["vision"] if is_text else []
    if not words:
        outside += (other for own, other in _HALVES.items() if own in words_of(around))
    return ModulePattern((*words, *words_of(inside)), tuple(outside)), number[1] if number else ""


def read_patterns(names: Sequence[str]) -> dict[ModulePattern, int | None]:
    """Each pattern, with the number of blocks that it is given for if it is not for all."""
    blocks: dict[ModulePattern, set[str]] = {}
    if any(len(name) > _LONGEST_NAME for name in names):
        raise SymcountError(f"a module's name may have {_LONGEST_NAME:,} characters at most")
    texts = list(islice((t for name in names for t in _alternatives(name)), _MOST_ALTERNATIVES + 1))
    if len(texts) > _MOST_ALTERNATIVES:
        raise SymcountError(f"its patterns name more than {_MOST_ALTERNATIVES:,} modules")
    for pattern, number in map(_pattern, texts):
        blocks.setdefault(pattern, set()).add(number)
    return {pattern: None if "" in own else len(own) for pattern, own in blocks.items()}
