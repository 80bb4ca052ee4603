"""Run `symcount verify` on the exports that make_exports.py wrote, and compare with their labels.

python benchmarks/verify_exports.py FOLDER [PATTERN]
"""

import json
import os
import sys
from pathlib import Path

import symcount


def errors_of(label_path, label):
    flags = dict(flag.removeprefix("--").split("=") for flag in label["flags"])
    try:
        verdict = symcount.load(label.get("model", f"{label_path.stem}.onnx")).verify(**flags)
    except symcount.SymcountError as error:
        return {"refused": str(error)}
    return {finding.kind: f"{finding.node}: {finding.message}" for finding in verdict.errors}


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    paths = sorted(Path().glob(f"{(sys.argv[2:] or ['*'])[0]}.label"))
    right = 0
    for path in paths:
        label = json.loads(path.read_text())
        errors = errors_of(path, label)
        is_right = list(errors) == [label["error"]] * bool(label["error"])
        right += is_right
        print("ok  " if is_right else "MISS", path.stem, *errors.values(), flush=True)
    print(f"{right} of {len(paths)} exact")
    sys.exit(right != len(paths))
