"""Count torchvision's classifiers and random timm models, and compare with PyTorch's own figures.

    python benchmarks/torch_counts.py torchvision
    python benchmarks/torch_counts.py timm --number 200 --seed 0

Parameters are those of `module.parameters()`, and MACs half of what `FlopCounterMode` gives on the
meta device. A difference is a failure unless the count names what it left out.
"""

import argparse
import random
import sys
import warnings
from collections import Counter
from functools import partial

import torch
from against_torch import macs, parameters

import symcount


def torchvision_models(options):
    from torchvision import models

    for name in models.list_models(module=models):
        size = 299 if "inception" in name else 224
        yield name, partial(models.get_model, name), lambda _, size=size: (1, 3, size, size)


def timm_models(options):
    import timm

    for name in random.Random(options.seed).sample(timm.list_models(), options.number):
        yield name, partial(timm.create_model, name), lambda m: (1, *m.default_cfg["input_size"])


def on_meta(build):
    try:
        with torch.device("meta"):
            return build().eval()
    except (NotImplementedError, RuntimeError):  # its constructor reads a tensor
        return build().to("meta").eval()


def verdict(build, shape_of):
    module = on_meta(build)
    shape = shape_of(module)
    try:
        count = symcount.load(module, inputs=shape).count()
    except symcount.SymcountError as error:
        return "refused", str(error)
    if count.uncounted:
        return "incomplete", ", ".join(sorted({node.op for node in count.uncounted}))
    try:
        reference = macs(module, torch.empty(shape, device="meta"))
    except (NotImplementedError, RuntimeError):
        reference = macs(build(), torch.zeros(shape))
    wanted = parameters(module), reference
    got = count.params, count.macs
    return ("exact", "") if got == wanted else ("wrong", f"{got}, should be {wanted}")


def main():
    libraries = {"torchvision": torchvision_models, "timm": timm_models}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("library", choices=libraries)
    parser.add_argument("--number", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="*", help="names of models")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    tally = Counter()
    for name, build, shape_of in libraries[options.library](options):
        if not options.only or name in options.only:
            kind, detail = verdict(build, shape_of)
            tally[kind] += 1
            if detail:
                print(f"{name}: {kind}: {detail}", flush=True)
    print(", ".join(f"{number} {kind}" for kind, number in tally.most_common()))
    return bool(tally["wrong"])


if __name__ == "__main__":
    sys.exit(main())
