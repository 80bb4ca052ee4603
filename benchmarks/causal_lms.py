"""The share of transformers' causal language models whose parameters and MACs are exact.

    pip install '.[torch]' transformers
    python benchmarks/causal_lms.py [MODEL_TYPE ...]

Each is traced from its default config, also if it has a table. The reference is the model on
the meta device under `FlopCounterMode`. One that cannot run there is made small and run for real.
"""

import json
import re
import sys
import warnings
from collections import Counter
from contextlib import suppress

import torch
import transformers
from against_torch import macs, parameters, traced
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

import symcount

BATCH, TOKENS = 2, 24
LARGEST_REAL = 6e8  # parameters


def build(keys, device):
    config = transformers.AutoConfig.for_model(**keys_as_objects(keys))
    model_class = getattr(transformers, keys["architectures"][0])
    if not isinstance(config, model_class.config_class):
        config = config.get_text_config()
    with torch.device(device):
        return model_class(config).eval()


def keys_as_objects(keys):
    return json.loads(
        json.dumps(keys), object_hook=lambda d: float(d["__float__"]) if "__float__" in d else d
    )


def smaller(keys):
    """With few layers and experts, and narrow feed-forward layers."""
    limits = {
        r"(n|num|num_hidden)_layers?": 2,
        r"n\w*_experts": 16,
        r"\w*(intermediate|ffn)\w*_size": 64,
    }
    result = {key: smaller(v) if isinstance(v, dict) else v for key, v in keys.items()}
    for key, value in keys.items():
        for pattern, limit in limits.items():
            if re.fullmatch(pattern, key) and type(value) is int:
                result[key] = min(value, limit)
        if key.endswith("layer_types") and value:
            result[key] = value[:2]
    return result


def totals(module):
    with suppress(ValueError):  # the counter has no rule for grouped products
        module.set_experts_implementation("batched_mm" if module.device.type == "meta" else "eager")
    ids = torch.full((BATCH, TOKENS), 3, device=module.device)
    return parameters(module), macs(module.requires_grad_(False), input_ids=ids, use_cache=False)


def reference(keys):
    """The keys that were run, and their totals."""
    module = build(keys, "meta")
    try:
        return keys, totals(module)
    except Exception:  # it reads values, in whatever way
        keys = smaller(keys)
    if parameters(build(keys, "meta")) > LARGEST_REAL:
        raise MemoryError("too large to run")
    module = build(keys, "cpu")
    return keys, totals(module)


def verdict(model_type, name):
    try:
        keys = json.loads(transformers.AutoConfig.for_model(model_type).to_json_string())
        keys["architectures"] = [name]
        build(keys, "meta")
    except Exception as error:
        return "left out: transformers cannot build its defaults", repr(error)
    try:
        keys, wanted = reference(keys)
    except Exception as error:
        wanted, problem = None, repr(error)
    try:
        count = traced(keys).count(B=BATCH, S=TOKENS)
    except symcount.SymcountError as error:
        return "refused", str(error)
    if count.uncounted:
        return "incomplete, and says so", " ".join(count.notes)
    if wanted is None:
        return "counted, but PyTorch gives no reference", problem
    got = count.params, count.macs
    return ("exact", "") if got == wanted else ("different", f"{got}, PyTorch has {wanted}")


def main(*chosen):
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    tally = Counter()
    for model_type, name in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.items():
        if not chosen or model_type in chosen:
            kind, detail = verdict(model_type, name)
            tally[kind] += 1
            if detail:
                print(f"{model_type}: {kind}: {detail[:240]}", flush=True)
    built = sum(number for kind, number in tally.items() if not kind.startswith("left out"))
    print(dict(tally), f"exact: {tally['exact'] / built:.1%} of {built}")
    return bool(tally["different"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
