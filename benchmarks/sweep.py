"""A million-point sweep against rebuilding and counting the model in PyTorch, point for point.

    python benchmarks/sweep.py    # needs symcount, torch and transformers

PyTorch gets its fastest way: the meta device, where nothing is allocated or computed.
"""

import io
import random
import time

import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

import symcount

GRID = {"d": range(64, 6401, 64), "L": range(1, 101), "S": range(10, 1001, 10)}
SAMPLES = 8


def in_torch(d, L, S):
    config = transformers.GPT2Config(
        n_embd=d, n_head=d // 64, n_layer=L, attn_implementation="eager"
    )
    with torch.device("meta"):
        model = transformers.GPT2LMHeadModel(config)
        with FlopCounterMode(display=False) as counter:
            model(torch.zeros(1, S, dtype=torch.long), attention_mask=torch.zeros(1, 1, S, S))
    return sum(p.numel() for p in model.parameters()), counter.get_total_flops() // 2


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def main():
    sweep, seconds = timed(lambda: symcount.load("gpt2").sweep(GRID))
    _, writing = timed(lambda: sweep.write(io.StringIO(), "csv"))
    points = len(sweep.metrics["macs"])
    in_torch(64, 1, 10)  # its first call imports more
    rebuilding = 0
    for row in random.Random(0).sample(range(points), SAMPLES):
        sizes = {name: int(column[row]) for name, column in sweep.symbols.items()}
        counted, took = timed(lambda sizes=sizes: in_torch(**sizes))
        assert counted == (sweep.metrics["params"][row], sweep.metrics["macs"][row]), sizes
        rebuilding += took / SAMPLES
    print(f"PyTorch: {rebuilding:.3f} s a point, with the same counts at {SAMPLES} points")
    for title, took in (("sweep", seconds), ("sweep and CSV", seconds + writing)):
        print(f"{title}: {took:.3f} s for {points:,}, {rebuilding * points / took:,.0f}x faster")


if __name__ == "__main__":
    main()
