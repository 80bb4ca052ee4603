"""The share of transformers' causal language models whose parameters and MACs are exact.

    pip install '.[torch]' transformers
    python benchmarks/causal_lms.py [MODEL_TYPE ...]

Each is traced from its default config cut to six layers, also if it has a table. The reference is
`FlopCounterMode` on fake tensors or, for a small model that reads values, on real ones.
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
from torch._subclasses import FakeTensorMode
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

import symcount

BATCH, TOKENS, LAYERS = 2, 24, 6
LARGEST_REAL = 4e8  # parameters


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


def shallower(keys):
    result = {key: shallower(v) if isinstance(v, dict) else v for key, v in keys.items()}
    for key, depth in keys.items():
        if re.fullmatch(r"(n|num|num_hidden)_layers?", key) and (depth or 0) > LAYERS:
            lists = {k: v for k, v in keys.items() if isinstance(v, list) and len(v) == depth}
            result |= {key: LAYERS} | {k: items[:LAYERS] for k, items in lists.items()}
    return result


def totals(module):
    with suppress(ValueError):  # the counter has no rule for grouped products
        module.set_experts_implementation("batched_mm" if module.device.type == "meta" else "eager")
    ids = torch.full((BATCH, TOKENS), 3, device=module.device)
    return parameters(module), macs(module, input_ids=ids, use_cache=False)


def reference(keys):
    module = build(keys, "meta").requires_grad_(False)
    try:
        with FakeTensorMode(allow_non_fake_inputs=True):
            return totals(module)
    except Exception:  # it reads values, in whatever way
        if parameters(module) > LARGEST_REAL:
            raise
    return totals(build(keys, "cpu").requires_grad_(False))


def verdict(model_type, name):
    try:
        keys = json.loads(transformers.AutoConfig.for_model(model_type).to_json_string())
        keys["architectures"] = [name]
        build(keys, "meta")
    except Exception as error:
        return "left out: transformers cannot build its defaults", repr(error)
    with suppress(Exception):
        build(shallower(keys), "meta")
        keys = shallower(keys)
    try:
        wanted = reference(keys)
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
