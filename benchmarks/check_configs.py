"""Compare every config family and head with transformers, at random sizes and switches.

    pip install torch transformers && python benchmarks/check_configs.py [ROUNDS] [FAMILY...]

Each config is checked as it was written, with keys left out, and as transformers saves it.
"""

import json
import random
import sys

import torch
import transformers
from against_torch import Tally, macs, parameters

import symcount
from symcount.readers.config import FAMILIES

SPELLINGS = {
    "gpt2": {"hidden_size": "n_embd", "num_attention_heads": "n_head",
             "intermediate_size": "n_inner", "num_hidden_layers": "n_layer",
             "max_position_embeddings": "n_positions"},
    "distilbert": {"hidden_size": "dim", "num_attention_heads": "n_heads",
                   "intermediate_size": "hidden_dim", "num_hidden_layers": "n_layers"},
    "opt": {"intermediate_size": "ffn_dim"},
    "t5": {"hidden_size": "d_model", "num_attention_heads": "num_heads", "head_dim": "d_kv",
           "intermediate_size": "d_ff", "num_hidden_layers": "num_layers"},
    "whisper": {"hidden_size": "d_model", "num_attention_heads": "encoder_attention_heads",
                "intermediate_size": "encoder_ffn_dim", "num_hidden_layers": "encoder_layers"},
}  # fmt: skip
SWITCHES = """tie_word_embeddings attention_bias mlp_bias use_sliding_window use_parallel_residual
do_layer_norm_before _remove_final_layer_norm enable_bias layer_norm_elementwise_affine qkv_bias
sinusoidal_pos_embds""".split()  # noqa: SIM905


def random_keys(family, rng):
    """Every family gets every key: one that transformers ignores must not move the count."""
    kv, group, head = rng.choice([1, 2, 3]), rng.choice([1, 2, 4]), 8 * rng.randint(1, 3)
    heads = kv * group
    keys = {
        "hidden_size": heads * head,
        "num_attention_heads": heads,
        "num_key_value_heads": heads if family == "deepseek_v3" else kv,
        "num_hidden_layers": rng.randint(1, 7),
        "vocab_size": rng.randint(50, 99),
        "pad_token_id": 1,
        **dict.fromkeys(["bos_token_id", "eos_token_id", "decoder_start_token_id"], 2),
        "decoder_attention_heads": rng.choice([1, heads]),
        "max_source_positions": rng.randint(5, 20),
        "num_experts_per_tok": rng.randint(1, 3),
        "n_routed_experts" if family == "deepseek_v3" else "num_experts": rng.randint(4, 7),
        "n_group": 1,
        "topk_group": 1,
    }
    optional = {
        **{switch: rng.random() < 0.5 for switch in SWITCHES},
        **{key: rng.randint(20, 70) for key in ("intermediate_size", "moe_intermediate_size")},
        **{key: rng.randint(20, 70) for key in ("max_position_embeddings", "max_target_positions")},
        **{key: rng.randint(9, 40) for key in ("word_embed_proj_dim", "pooler_output_size")},
        **{key: rng.randint(9, 40) for key in ("decoder_ffn_dim", "num_mel_bins", "kv_lora_rank")},
        **{key: rng.randint(1, 4) for key in ("decoder_layers", "num_decoder_layers")},
        **{key: rng.randint(1, 4) for key in ("type_vocab_size", "num_channels", "sliding_window")},
        **{key: rng.randint(0, 3) for key in ("first_k_dense_replace", "max_window_layers")},
        **{key: 4 * rng.randint(1, 4) for key in ("qk_nope_head_dim", "qk_rope_head_dim")},
        **{key: 4 * rng.randint(1, 4) for key in ("v_head_dim", "relative_attention_num_buckets")},
        "id2label": {str(n): f"class {n}" for n in range(rng.randint(2, 5))},
        "n_shared_experts": rng.randint(1, 2),
        "q_lora_rank": rng.choice([None, 24]),
        "decoder_sparse_step": rng.randint(1, 3),
        "mlp_only_layers": rng.sample(range(4), rng.randint(0, 2)),
        "feed_forward_proj": rng.choice(["relu", "gated-gelu", "gated-silu"]),
        "image_size": rng.choice([48, [32, 80], 70]),
        "patch_size": rng.choice([8, 16]),
    }
    if family not in ("gpt_neox", "deepseek_v3"):
        optional["head_dim"] = 8 * rng.randint(1, 4)
    if family == "t5":  # transformers unties such a head only on seeing a checkpoint's weights
        del optional["tie_word_embeddings"]
    if family == "whisper":
        del keys["num_key_value_heads"]
    keys |= {key: value for key, value in optional.items() if rng.random() < 0.7}
    return {SPELLINGS.get(family, {}).get(key, key): value for key, value in keys.items()}


def classes(family):
    table = FAMILIES[family]
    known = {name.lower(): name for name in dir(transformers)}
    starts = [start for start in table.classes if start != "Roberta" or family == "roberta"]
    for end in table.heads:
        names = [known[name] for start in starts if (name := (start + end).lower()) in known]
        yield from names[:1]


def forward_macs(module, name, ledger):
    """On the CPU: routing and masks depend on values, which the meta device lacks."""
    feeds = {}
    for key, shape in ledger.inputs.items():
        tensor = (
            torch.ones(shape) if key in ("image", "input_features") else torch.zeros(shape).long()
        )
        feeds[key.replace("image", "pixel_values")] = tensor
    if name.startswith("T5") and "Sequence" in name:  # it finds the last token by its id
        feeds["input_ids"][:, -1] = 2
    if "MultipleChoice" in name:
        feeds = {key: tensor[None] for key, tensor in feeds.items()}
    return macs(module, **feeds)


def check(family, name, rng, tally):
    keys = random_keys(family, rng) | {"architectures": [name]}
    if "QuestionAnswering" in name:  # a start and an end
        keys.pop("id2label", None)
    if "MaskedImage" in name:
        keys |= {"image_size": 48, "encoder_stride": keys.get("patch_size", 16)}
    config = transformers.AutoConfig.for_model(family, **json.loads(json.dumps(keys)))
    saved = json.loads(config.to_json_string())
    config._attn_implementation, config._experts_implementation = "eager", "eager"
    config.use_cache = False
    module = getattr(transformers, name)(config)
    for written in (keys | {"model_type": family}, saved):
        model = symcount.load(written)
        sizes = {"B": rng.randint(1, 3), "S": rng.randint(2, 15)}
        sizes |= {"T": sizes["S"] if "Sequence" in name else 5} if family == "t5" else {}
        ledger = model.count({k: n for k, n in sizes.items() if k in model.network.symbols})
        theirs = parameters(module), forward_macs(module, name, ledger)
        tally.compare(json.dumps(written), (ledger.params, ledger.macs), theirs)


def check_defaults(family, name, tally):
    config = transformers.AutoConfig.for_model(family)
    with torch.device("meta"):
        theirs = parameters(getattr(transformers, name)(config))
    ours = symcount.load({"model_type": family, "architectures": [name]}).count().params
    tally.compare(f"{name} with every default", ours, theirs)


def main(rounds="3", *families):
    transformers.logging.set_verbosity_error()
    rng, tally = random.Random(0), Tally()
    for family in families or FAMILIES:
        for name in classes(family):
            check_defaults(family, name, tally)
            for _ in range(int(rounds)):
                check(family, name, rng, tally)
    return tally.report()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
