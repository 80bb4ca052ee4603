"""Compare `symcount memory` with what `memory_in_torch.py` measured.

    python benchmarks/memory.py measured.jsonl

Exits with 1 if saved activations are off by more than 10%.
"""

import json
import sys
from pathlib import Path

import symcount


def predictions(model, options):
    serving = model.memory(train=False, prefill_chunk=0, **options).bytes
    training = model.memory(train=True, master_weights=False, **options).bytes
    return {
        "saved": training["activations"],
        "serving": serving["total"],
        "training": training["total"],
    }


def main(path):
    worst = 0
    for record in map(json.loads, Path(path).read_text().splitlines()):
        if "model" not in record:
            print(record)
            continue
        model = symcount.load(record["model"]).at(record["sizes"])
        predicted = predictions(model, record["options"])
        errors = {what: predicted[what] / real - 1 for what, real in record["measured"].items()}
        worst = max(worst, abs(errors["saved"]))
        title = " ".join((record["model"], *record["options"].values()))
        cells = (
            f"{what} {real / 2**20:9,.1f} MiB {errors[what]:+6.1%}"
            for what, real in record["measured"].items()
        )
        print(f"{title:22} d={record['sizes'].get('d', '-'):<5}", *cells, sep="  ")
    return int(worst > 0.1)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
