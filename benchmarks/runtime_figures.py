"""Compare `time` with a bare ONNX Runtime loop in one run, and measure a large `build`.

python benchmarks/runtime_figures.py
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime as ort

import symcount

MODELS = {"mlp": {}, "mobilenet_v2": {}, "resnet18": {}, "gpt2": {"L": 2, "S": 32, "V": 5000}}
ROUNDS, RUNS = 7, 30
PEAK = (
    "import resource, sys, symcount.cli; symcount.cli.main(sys.argv[1:]);"
    "print('peak', resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024, 'MiB')"
)


def bare_loop(path, inputs):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(path, options)
    (name, shape), is_text = *inputs.items(), "int" in session.get_inputs()[0].type
    random = np.random.default_rng(0)
    fed = {name: random.integers(100, size=shape) if is_text else random.random(shape, np.float32)}
    times = []
    for _ in range(3 + RUNS):
        start = time.perf_counter()
        session.run(None, fed)
        times.append(time.perf_counter() - start)
    return statistics.median(times[3:])


def compare(name, sizes, folder):
    """The two take turns, so that both see the same machine."""
    spec, path = symcount.load(name).at(sizes), folder / f"{name}.onnx"
    spec.build(path)
    inputs = spec.count().inputs
    model = symcount.load(path).at(inputs=inputs)
    pairs = [
        (model.time(threads=1, runs=RUNS, profile=False).latency.median, bare_loop(path, inputs))
        for _ in range(ROUNDS)
    ]
    ours, bare = (1000 * statistics.median(side) for side in zip(*pairs, strict=True))
    ratio = statistics.median(a / b for a, b in pairs)
    attributed = model.time(threads=1, runs=RUNS).profile.attributed
    print(f"{name}: {ours:.3g} ms, bare {bare:.3g} ms, ratio {ratio:.3f}, {attributed:.1%} named")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        words = ["build", "gpt2", "--set", "d=1280", "--set", "L=36", "-o", f"{scratch}/large.onnx"]
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", PEAK, *words], check=True)
        print(f"built in {time.perf_counter() - began:.1f} s")
        verdict = symcount.load(f"{scratch}/large.onnx").verify()
        print("it verifies" if verdict.ok else verdict)
        for name, sizes in MODELS.items():
            compare(name, sizes, Path(scratch))
