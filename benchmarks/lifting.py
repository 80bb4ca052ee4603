"""Does one export's lifted formula predict the export of a wider, deeper, larger sibling?

    python benchmarks/lifting.py FOLDER [FAMILY...]

Needs torch, torchvision, timm, transformers and onnxscript for the exports, which are kept in
FOLDER. Each family is exported with dynamic axes and without, by both of PyTorch's exporters.
"""

import argparse
import contextlib
import io
import json
import warnings
from itertools import combinations
from pathlib import Path

import symcount

WIDER = 2
VARIANTS = ("ts-dynamic", "ts-static", "dynamo-dynamic", "dynamo-static")


def export(family, variant, is_sibling, path):
    import families
    import torch

    build, *described = families.FAMILIES[family]
    model = build(*((WIDER, 1) if is_sibling else (1, 0)))
    for tensor in (*model.parameters(), *(b for n, b in model.named_buffers() if "running" in n)):
        tensor.data.uniform_(0.01, 0.05)  # exporters merge tensors that are equal
    is_dynamic = variant.endswith("dynamic")
    batch = ("batch", 2, 3) if is_dynamic else 1
    inputs, dynamic = (), ()
    for dtype, *axes in described:
        axes = [batch, *axes]
        shape = [axis[1 + is_sibling] if isinstance(axis, tuple) else axis for axis in axes]
        inputs += (torch.ones(shape, dtype=dtype),)
        dynamic += ({n: axis[0] for n, axis in enumerate(axes) if isinstance(axis, tuple)},)
    names = [f"input{n}" for n in range(len(inputs))]
    options = {"input_names": names, "dynamo": variant.startswith("dynamo"), "opset_version": 18}
    if is_dynamic and options["dynamo"]:
        options["dynamic_shapes"] = (dynamic,) if isinstance(model, families.Call) else dynamic
    elif is_dynamic:
        options["dynamic_axes"] = dict(zip(names, dynamic, strict=True))
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model.eval(), inputs, path, **options)
    shapes = {name: list(x.shape) for name, x in zip(names, inputs, strict=True)}
    path.with_suffix(".json").write_text(json.dumps(shapes))


def mismatch(base, sibling):
    """Why the formula of `base` misses the count of `sibling`; nothing if it is exact."""
    inputs = json.loads(sibling.with_suffix(".json").read_text())
    wanted = symcount.load(sibling).count(inputs=inputs)
    model = symcount.load(base)
    symbols = model.formula().symbols
    widths = {name: s.value * WIDER for name, s in symbols.items() if s.role == "width"}
    depths = {name: s.value for name, s in symbols.items() if s.role == "depth"}
    got = None
    for unchanged in (set(c) for n in range(len(depths) + 1) for c in combinations(depths, n)):
        for added in (1, 2, 3):  # blocks that alternate are added a whole cycle at a time
            deeper = {name: n + added for name, n in depths.items() if name not in unchanged}
            ledger = model.count(widths | deeper, inputs=inputs)
            got = got or (ledger.params, ledger.macs)
            if (ledger.params, ledger.macs) == (wanted.params, wanted.macs):
                return ""
    return f"gives {got} with depths {depths}, should be {wanted.params, wanted.macs}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("families", nargs="*")
    parser.add_argument("--variant", choices=VARIANTS, action="append")
    options = parser.parse_args()
    if not options.families:
        import families

        options.families = list(families.FAMILIES)
    options.folder.mkdir(exist_ok=True)
    verdicts = []
    for variant in options.variant or VARIANTS:
        for family in options.families:
            pair = [options.folder / f"{family}-{variant}{end}.onnx" for end in ("", "-sibling")]
            try:
                for is_sibling, path in enumerate(pair):
                    if not path.with_suffix(".json").exists():
                        export(family, variant, is_sibling, path)
            except Exception as error:
                print(f"{family} {variant}: PyTorch cannot export it: {error!r:.200}", flush=True)
                continue
            try:
                verdicts.append(mismatch(*pair))
            except symcount.SymcountError as error:
                verdicts.append(str(error))
            print(f"{family} {variant}: {verdicts[-1] or 'exact'}", flush=True)
    print(f"{verdicts.count('')} of {len(verdicts)} exact")


if __name__ == "__main__":
    main()
