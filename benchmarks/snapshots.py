"""Save each subcommand's JSON for many models, or show where it differs from a saved run.

    python benchmarks/snapshots.py save FOLDER [EXPORTS...]
    python benchmarks/snapshots.py compare FOLDER [EXPORTS...] --only 'resnet.*formula'

The models are the built-in specs and every .onnx, .onnx.xz and .config.json file under EXPORTS.
Save before a refactoring and compare after it. A key that the new answer adds is no difference.
"""

import argparse
import contextlib
import io
import json
import lzma
import re
import sys
import tempfile
from pathlib import Path

import symcount
from symcount.cli import main

METRICS = (
    "active_params,training_flops,elementwise,activations,weight_bytes,bytes_moved,"
    "peak_activations,saved_activations,kv_cache,decode_macs,receptive_field"
)
QUESTIONS = {
    "count": ["count"],
    "metrics": ["count", f"--metric={METRICS}"],
    "formula": ["formula"],
    "scale": ["scale"],
    "solve": ["solve", "--for=d", "--target=params<=50M"],
    "memory": ["memory"],
    "training": ["memory", "--train"],
    "diff": ["diff", "tiny_cnn"],
    "verify": ["verify"],
    "build": ["build", "-o", "built.onnx", "--force"],
}
RUN_THE_MODEL = {"verify", "build"}
MOST_PARAMS_TO_RUN = 1_000_000


def answer(*words):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([*words, "--format=json"])
    return {"status": status, "answer": json.loads(out.getvalue() or "{}"), "error": err.getvalue()}


def models(roots):
    """Each model's title, and its file or None for a built-in spec."""
    yield from ((name, None) for name in symcount.built_in_specs())
    for root in roots:
        for pattern in ("*.onnx", "*.onnx.xz", "*.config.json"):
            for path in sorted(root.rglob(pattern)):
                yield f"{root.name}.{path.name.partition('.onnx')[0]}", path


def unpacked(path):
    copy = Path("model.json" if path.suffix == ".json" else "model.onnx")
    data = path.read_bytes()
    copy.write_bytes(lzma.decompress(data) if path.suffix == ".xz" else data)
    return str(copy)


def answers(roots, only):
    for title, path in models(roots):
        asked = [name for name in QUESTIONS if re.search(only, f"{title}.{name}")]
        if not asked:
            continue
        model = unpacked(path) if path else title
        if RUN_THE_MODEL.intersection(asked):
            params = answer("count", model)["answer"].get("totals", {}).get("params")
            if not isinstance(params, int) or params > MOST_PARAMS_TO_RUN:
                asked = [name for name in asked if name not in RUN_THE_MODEL]
        for name in asked:
            command, *flags = QUESTIONS[name]
            yield f"{title}.{name}", answer(command, model, *flags)


def differences(old, new, path=""):
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from differences(value, new.get(key, "(absent)"), f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{path}.{index}")
    elif old != new:
        yield f"{path[1:]}: {str(old)[:120]} -> {str(new)[:120]}"


def run():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("action", choices=("save", "compare"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("exports", type=Path, nargs="*")
    parser.add_argument("--only", default="", help="a regular expression for MODEL.QUESTION")
    options = parser.parse_args()
    folder, roots = options.folder.resolve(), [root.resolve() for root in options.exports]
    folder.mkdir(exist_ok=True)
    total = changed = 0
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name, new in answers(roots, options.only):
            total += 1
            file = folder / f"{name}.json"
            if options.action == "save":
                file.write_text(json.dumps(new))
            elif found := list(differences(json.loads(file.read_text()), new)):
                changed += 1
                print(name, *found[:3], sep="\n  ", flush=True)
    print(f"{total} answers, {changed} changed")
    return int(changed > 0)


if __name__ == "__main__":
    sys.exit(run())
