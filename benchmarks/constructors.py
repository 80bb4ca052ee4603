"""Fit each constructor in `example_nets.py`, and check its formulas against PyTorch elsewhere.

    python benchmarks/constructors.py [NAME ...]

The reference is the real model under `FlopCounterMode`. A point is `declined` if the formulas say
that they do not cover it: an argument stayed a number, or a condition rules it out.
"""

import statistics
import sys
import time
import warnings
from collections import Counter

from against_torch import macs, parameters
from example_nets import POINTS

import symcount


def reference(function, point):
    module, inputs = function(**point)
    module.requires_grad_(False)
    if isinstance(inputs, dict):
        return parameters(module), macs(module, **inputs)
    return parameters(module), macs(module, *(inputs if isinstance(inputs, tuple) else [inputs]))


def verdict(function, formulas):
    for point in ({}, *POINTS[function]):
        try:
            got = tuple(formulas.at(**point))
        except symcount.SymcountError as error:
            return "declined", f"{error} {' '.join(formulas.assumptions[1:])}"
        if got != (wanted := reference(function, point)):
            return "wrong", f"{got} at {point}, should be {wanted}"
    return "exact", ""


def main(*chosen):
    warnings.simplefilter("ignore")
    tally, seconds = Counter(), []
    for function in POINTS:
        if not chosen or function.__name__ in chosen:
            model = symcount.load(function)
            try:
                model.count()  # with its imports
                start = time.process_time()
                formulas = model.formula()
                seconds.append(time.process_time() - start)
            except symcount.SymcountError as error:
                kind, detail = "refused", str(error)
            else:
                kind, detail = verdict(function, formulas)
                detail = f"{seconds[-1]:.1f} s {detail}"
            tally[kind] += 1
            print(f"{function.__name__}: {kind}, {detail}", flush=True)
    print(dict(tally), f"median {statistics.median(seconds):.1f} s of CPU time")
    return bool(tally["wrong"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
