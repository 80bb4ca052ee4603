"""Mutated specs and configs get an answer or a refusal. SYMCOUNT_FUZZ_RUNS sets how many."""

import copy
import json
import os
import random

import pytest

import symcount
from symcount.readers.spec.library import built_in
from symcount.readers.spec.schema import layer_types
from tests.readers.config.test_configs import CASES as CONFIGS
from tests.readers.config.test_families import ROWS
from tests.readers.spec.test_layers import CASES as LAYERS
from tests.readers.spec.tools import spec

RUNS = int(os.environ.get("SYMCOUNT_FUZZ_RUNS", "120"))
SEED = int(os.environ.get("SYMCOUNT_FUZZ_SEED", "0"))
ODD_VALUES = [
    None, True, False, 0, 1, 2, 3, -1, 0.5, 10**18, 10**400, float("nan"), float("inf"), "", " ",
    "L", "B", "S", "Cin", "$d", "$", "x", "input", "same", "1/0", "d/7", "L - 9", "2**L", "9**9**9",
    "d", "size(7)", "not", "d < 3", "a.b", "\0", "\ud800", "int64", "channels_last",
    [], [[]], [0], [1, 2, 3], {}, {"type": "relu"}, {"a": []}, {"a": [1, 2]},
]  # fmt: skip
TYPES = [entry.name for entry in layer_types()]
KEYS = sorted({key for entry in layer_types() for key in entry.keys})
KEYS += ["name", "from", "if", "share", "frozen", "type", "extends", "outputs", "layout"] * 3
SCHEMES = [
    {"quant_method": "awq", "bits": 4, "group_size": 8, "modules_to_not_convert": ["down_proj"]},
    {"quant_method": "gptq", "bits": 4, "group_size": 8, "desc_act": True, "sym": True},
    {"quant_method": "fp8", "weight_block_size": [8, 8], "activation_scheme": "dynamic"},
    {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "llm_int8_skip_modules": ["lm_head"]},
    {"quant_method": "compressed-tensors", "format": "pack-quantized", "ignore": ["lm_head"],
     "config_groups": {"a": {"targets": ["Linear"], "weights": {"num_bits": 4, "group_size": 8}}}},
]  # fmt: skip
BUILT_IN = [json.loads(path.read_text("utf-8")) for path in built_in().values()]
FAMILIES = [row["config"] for row in ROWS]
SEEDS = {
    "specs": BUILT_IN + [spec(shape, layer) for shape, layer in LAYERS],
    "configs": [config for config, *_ in CONFIGS],
    "families": FAMILIES,
    "quantized": [
        config | {"quantization_config": scheme} for config in FAMILIES[:8] for scheme in SCHEMES
    ],
}


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def mutated(document, rng):
    document = copy.deepcopy(document)
    for _ in range(rng.randint(1, 3)):
        everywhere = list(places(document)) or [({"": 0}, "")]
        (holder, key), (donor, its_key) = rng.choice(everywhere), rng.choice(everywhere)
        new = copy.deepcopy(rng.choice([rng.choice(ODD_VALUES), rng.choice(TYPES), donor[its_key]]))
        action = rng.choice(["replace", "replace", "add", "delete"])
        if action == "delete":
            del holder[key]
        elif action == "replace":
            holder[key] = new
        elif isinstance(holder, list):
            holder.insert(key, new)
        else:
            holder[rng.choice([*KEYS, *donor] if isinstance(donor, dict) else KEYS)] = new
    return document


def outcome(document):
    try:
        model = symcount.load(document)
        ledger, formulas = model.count(metrics="weight_bytes"), model.formula()
    except symcount.SymcountError:
        return "refused"
    if isinstance(ledger.params, int) and isinstance(ledger.macs, int):
        assert min(ledger.params, ledger.macs) >= 0
        assert formulas._data.declared == {"params": ledger.params, "macs": ledger.macs}
    return "answered"


@pytest.mark.parametrize("kind", SEEDS)
def test_mutations(kind):
    rng, outcomes = random.Random(SEED), set()
    for _ in range(RUNS):
        document = mutated(rng.choice(SEEDS[kind]), rng)
        try:
            outcomes.add(outcome(document))
        except Exception as error:
            error.add_note(json.dumps(document))
            raise
    assert outcomes == {"answered", "refused"}
