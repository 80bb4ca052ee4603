"""How often a fit's 95% intervals hold the truth, and how long a fit to 10,000 runs takes.

python benchmarks/loss_fit.py
"""

import tempfile
import time
from pathlib import Path

import numpy as np

import symcount
from symcount.planning.loss_fit import fit_loss
from symcount.planning.loss_law import FITS, loss, optimum_under, optimum_with_intervals
from symcount.planning.results import Runs, TrainingRun

LAW, BUDGET, STUDIES = FITS["epoch"], 1e23, 200
DESIGNS = [  # parameters, tokens for a parameter, noise
    ((25e6, 160e6, 1e9), (5, 20, 80), 0.005),
    ((25e6, 70e6, 160e6, 410e6, 1e9), (5, 20, 80), 0.005),
    (np.geomspace(2e7, 2e9, 12), (3, 8, 20, 50, 120), 0.02),
]


def drawn(random, sizes, ratios, noise):
    points = [(n, n * ratio) for n in sizes for ratio in ratios]
    return [TrainingRun(n, d, loss(LAW, n, d) * (1 + noise * random.normal())) for n, d in points]


def main():
    random, truth = np.random.default_rng(5), optimum_under(LAW, BUDGET).params
    for design in DESIGNS:
        held = 0
        for _ in range(STUDIES):
            runs = drawn(random, *design)
            fit = fit_loss(Runs({str(n): run for n, run in enumerate(runs)}, []))
            low, high = optimum_with_intervals(fit, BUDGET).intervals["params"]
            held += low <= truth <= high
        print(f"{len(runs)} runs: the interval of N held the truth in {held} of {STUDIES} studies")
    runs = drawn(random, np.geomspace(1e7, 1e10, 100), np.geomspace(2, 300, 100), 0.01)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "runs.csv")
        path.write_text("params,tokens,loss\n" + "".join("{},{},{}\n".format(*run) for run in runs))
        start = time.process_time()
        symcount.fit_loss(path, BUDGET)
        print(f"Reading and fitting {len(runs):,} runs: {time.process_time() - start:.2f} s")


if __name__ == "__main__":
    main()
