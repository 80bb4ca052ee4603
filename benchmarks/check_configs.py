"""Compare the config tables with transformers, after random changes to each family's keys.

    pip install '.[torch]' transformers
    python benchmarks/check_configs.py [ROUNDS] [FAMILY or config.json ...]

The keys come from transformers' own config class. Each round flips switches, doubles sizes and
leaves keys out, and is checked as written and as transformers saves it. Parameters are those of
the module, and MACs those of its trace.
"""

import copy
import json
import random
import sys
from collections import Counter
from pathlib import Path

import torch
import transformers
from against_torch import Tally, parameters, traced

import symcount
from symcount.ops.traits import LinearAttention
from symcount.readers.config import FAMILIES, read_table
from symcount.readers.config.table import NotModelledError

DEPTHS = ("layers", "layer", "depth")  # how their keys end
KEPT = ("token_id", "token_index", "model_type", "is_encoder_decoder", "return_dict")


def changed(keys, rng):
    result = {}
    for key, value in keys.items():
        is_by_block = isinstance(value, list | dict) and "layer" in key
        if isinstance(value, dict) and "model_type" in value:
            value = changed(value, rng)
        elif key.endswith(KEPT):
            pass
        elif type(value) is int and key.endswith(DEPTHS) and value > 3:
            value = rng.randint(2, 7)
        elif is_by_block or rng.random() < 0.15:
            continue
        elif type(value) is bool and rng.random() < 0.3:
            value = not value
        elif type(value) is int and rng.random() < 0.15:
            value *= 2
        result[key] = value
    return result


def classes(family):
    known = {name.lower().replace("_", ""): name for name in dir(transformers)}
    config = transformers.CONFIG_MAPPING[family]
    for ending in FAMILIES[family].heads:
        starts = (start.replace("_", "") for start in FAMILIES[family].classes)
        names = [known[name] for start in starts if (name := (start + ending).lower()) in known]
        yield from (name for name in names if getattr(transformers, name).config_class is config)


def check_macs(keys, tally, skipped):
    """Against a trace of transformers' own code, on text. A scan is counted by convention."""
    table = symcount.load(keys)
    ours = table.count()
    steps = ours._data.trace.steps
    if "S" not in ours.symbols or any(isinstance(step.trait, LinearAttention) for step in steps):
        skipped["MACs of a scan, or not of text"] += 1
        return
    sizes = {"B": 2, "S": 8}
    try:
        ours, theirs = table.count(**sizes), traced(keys).count(**sizes)
    except symcount.SymcountError:
        skipped["not traced at these sizes"] += 1
        return
    if theirs.uncounted or list(theirs.inputs) != list(ours.inputs)[:1]:
        skipped["MACs for other inputs"] += 1
    else:
        tally.compare(f"MACs of {json.dumps(keys)}", ours.macs, theirs.macs)


def check(keys, tally, skipped):
    try:
        config = transformers.AutoConfig.for_model(**copy.deepcopy(keys))
        with torch.device("meta"):
            module = getattr(transformers, keys["architectures"][0])(config)
    except Exception:  # any refusal of keys that do not fit each other
        skipped["transformers refuses"] += 1
        return
    for written in (keys, json.loads(config.to_json_string())):
        try:
            read_table(written, "config")
            ours = symcount.load(written).count().params
        except NotModelledError as error:
            skipped[f"no table covers {str(error).partition(':')[0]}"] += 1
        except symcount.SymcountError as error:
            skipped["symcount refuses"] += 1
            print(f"{keys['architectures'][0]}: {error}")
        else:
            tally.compare(json.dumps(written), ours, parameters(module))
            if written is not keys:
                check_macs(written, tally, skipped)


def starting_keys(source):
    if source in FAMILIES:
        return json.loads(transformers.AutoConfig.for_model(source).to_json_string())
    return json.loads(Path(source).read_text(encoding="utf-8"))


def main(rounds="3", *sources):
    transformers.logging.set_verbosity_error()
    rng, tally, skipped = random.Random(0), Tally(), Counter()
    for source in sources or FAMILIES:
        start = starting_keys(source)
        names = list(classes(start["model_type"]))
        check({"model_type": start["model_type"], "architectures": names[:1]}, tally, skipped)
        for name in rng.choices(names, k=int(rounds)):
            check(changed(start, rng) | {"architectures": [name]}, tally, skipped)
    print("left out:", dict(skipped))
    return tally.report()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
