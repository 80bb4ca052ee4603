"""Time symcount beside its peers, both in one run.

    python benchmarks/speed.py [--corpus FOLDER] [SECTION...]

The peers are installed, and the inputs written, into --folder (about 3 GB). The sections that
compare on real exports need a corpus of labelled models, and are skipped without one.
"""

import argparse
import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
SYMCOUNT = str(Path(sys.executable).with_name("symcount"))
PEERS = {
    "today": ["onnx-tool", "onnx-shape-inference"],
    "ml_dtypes-0.6": ["onnx-tool", "ml_dtypes==0.6.*"],  # which imports much faster than 0.7
}
IMAGE = {"image": [1, 3, 224, 224]}


class Run(NamedTuple):
    seconds: float
    mebibytes: float
    output: str

    def __str__(self):
        return f"{self.seconds:.3f} s, {self.mebibytes:.0f} MiB"


def run(*words, repeats=3):
    """The fastest of some runs of a whole process; `None` if it fails."""
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryFile("w+") as output:
            start = time.perf_counter()
            child = subprocess.Popen(map(str, words), stdout=output, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            seconds, child.returncode = time.perf_counter() - start, status
            output.seek(0)
            if status:
                return None
            runs.append(Run(seconds, usage.ru_maxrss / 1024, output.readlines()[-1]))
    return min(runs)


def table(title, header, rows):
    print(f"\n## {title}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


class Bench:
    def __init__(self, folder):
        self.folder = folder
        self.corpus = sorted(folder.glob("corpus/*.onnx"))

    def peer(self, environment, *words, **options):
        home = self.folder / environment
        if not (home / "installed").exists():
            subprocess.run([sys.executable, "-m", "venv", home], check=True)
            subprocess.run([home / "bin/pip", "install", "-q", *PEERS[environment]], check=True)
            (home / "installed").touch()
        return run(home / "bin/python", HERE / "peers.py", *words, **options)

    def count(self, path, inputs):
        flags = (f"--input={name}={'x'.join(map(str, s))}" for name, s in inputs.items() if s)
        return run(SYMCOUNT, "count", path, *flags, repeats=5)

    def labelled(self):
        for path in self.corpus:
            label = json.loads(path.with_suffix(".json").read_text())
            yield path, label, label["points"][0]

    def headline(self):
        named = {path.stem: (path, point["inputs"]) for path, _, point in self.labelled()}
        inputs = [
            named.get("resnet50-ts", (self.folder / "resnet50.onnx", IMAGE)),
            (self.folder / "matrices.onnx", {"x": [1, 4096]}),
            *filter(None, [named.get("llama-deep-ts")]),
            (self.folder / "70b.onnx", {"x": [1, 8192]}),
        ]

        def row(path, sizes):
            count, formula = self.count(path, sizes), run(SYMCOUNT, "formula", path, repeats=5)
            peers = (self.peer(name, "count", path, json.dumps(sizes)) for name in PEERS)
            cells = (f"{p} ({p.seconds / count.seconds:.1f}x)" if p else "fails" for p in peers)
            return path.stem, count, formula, *cells

        header = ["Input", "count", "formula", *(f"onnx-tool, {name}" for name in PEERS)]
        table("Whole processes", header, (row(*entry) for entry in inputs))

    def corpus_files(self):
        ratios, exact = {"count": {}, "formula": {}}, {"read": 0, "outputs": 0, "params": 0}
        for path, label, point in self.labelled():
            if peer := self.peer("today", "count", path, json.dumps(point["inputs"]), repeats=2):
                ratios["count"][path.stem] = (
                    peer.seconds / self.count(path, point["inputs"]).seconds
                )
                ratios["formula"][path.stem] = peer.seconds / run(SYMCOUNT, "formula", path).seconds
                answer = json.loads(peer.output)
                exact["read"] += 1
                exact["outputs"] += answer["outputs"] == point["outputs"]
                exact["params"] += (
                    label.get("params_arguable") or answer["params"] == label["params"]
                )
        rows = (
            (
                name,
                f"{statistics.median(r.values()):.1f}x",
                f"{min(r.values()):.1f}x",
                min(r, key=r.get),
            )
            for name, r in ratios.items()
            if r
        )
        table("Times faster than onnx-tool's count", ["Command", "Median", "Least", "On"], rows)
        table(f"onnx-tool on {len(self.corpus)} files", list(exact), [exact.values()])

    def growth(self):
        def row(kind, command):
            runs = []
            for nodes in (7_000, 70_000):
                path = self.folder / f"{kind}-{nodes}.onnx"
                more = {
                    "diff": [self.folder / f"irregular-{nodes}.onnx"],
                    "report": ["-o", self.folder / "report.html", "--force"],
                }
                runs.append(run(SYMCOUNT, command, path, *more.get(command, ()), repeats=2))
            small, large = runs
            times = (
                f"{large.seconds / small.seconds:.1f}x, {large.mebibytes / small.mebibytes:.1f}x"
            )
            return kind, command, small, large, times

        kinds, commands = (
            ("repeated", "irregular", "branching"),
            ("count", "formula", "diff", "report"),
        )
        header = ["Graph", "Command", "7,000 nodes", "70,000 nodes", "Time, memory"]
        table("Growth", header, (row(kind, command) for kind in kinds for command in commands))

    def subcommands(self):
        """In the last sections this process imports symcount, which would add to a child's peak."""
        out = ["--force", "-o"]
        words = {
            "count": [],
            "formula": [],
            "scale": [],
            "solve": ["--for", "d", "--target", "params<=100B"],
            "memory": [],
            "diff": ["tiny_cnn"],
            "plot": [*out, self.folder / "plot.png"],
            "report": [*out, self.folder / "report.html"],
            "build": [*out, self.folder / "built.onnx"],
            "verify": [],
            "time": [],
        }
        models = {"tiny_cnn": "tiny_cnn", "resnet50.onnx": self.folder / "resnet50.onnx"}
        models["deepseek_v3"] = "deepseek_v3"

        def cell(command, model):
            if model == "deepseek_v3" and command in ("build", "verify", "time"):
                return "too large to run"
            sizes = ["--set=H=224", "--set=W=224"] if isinstance(model, Path) else []
            return run(SYMCOUNT, command, model, *words[command], *sizes, repeats=2) or "refused"

        rows = (
            (command, *(cell(command, model) for model in models.values())) for command in words
        )
        table("Every subcommand", ["Command", *models], rows)

    def python_calls(self):
        import symcount

        calls = {
            "count": lambda model: model.count(),
            "formula": lambda model: model.formula(),
            "scale": lambda model: model.scale(),
            "solve": lambda model: model.solve("d", "params<=100B"),
            "memory": lambda model: model.memory(),
            "diff": lambda model: model.diff(symcount.load("tiny_cnn")),
        }
        export = self.folder / "resnet50.onnx"
        loaders = {
            "gpt2": lambda: symcount.load("gpt2"),
            "resnet50.onnx": lambda: symcount.load(export).at(H=224, W=224),
            "deepseek_v3": lambda: symcount.load("deepseek_v3"),
        }

        def fastest(call, number=1):
            return min(timeit.repeat(call, number=number, repeat=5)) / number

        def cell(call, load):
            return f"{fastest(lambda: call(load())) * 1e3:.1f} ms"

        rows = [
            (f"load, {name}", *(cell(call, load) for load in loaders.values()))
            for name, call in calls.items()
        ]
        formulas = [load().formula() for load in loaders.values()]
        each = (fastest(lambda f=f: f.at(d=2 * f.values["d"], B=4), 1000) for f in formulas)
        rows.append(("totals at a new size", *(f"{seconds * 1e6:.0f} µs" for seconds in each)))
        table("Python calls", ["Call", *loaders], rows)

    def shape_inference(self):
        import symcount
        from symcount.infer.interpreter import trace

        networks = {str(path): symcount.load(path)._analysis.network for path in self.corpus}
        dynamic = [path for path, network in networks.items() if network.symbols]
        if dynamic:
            theirs = json.loads(self.peer("today", "infer", *dynamic, repeats=1).output)
            walks = (lambda path=path: trace(networks[path].graph) for path in theirs)
            ours = sum(min(timeit.repeat(walk, number=1, repeat=3)) for walk in walks)
            peer = sum(theirs.values())
            row = len(theirs), f"{ours:.2f} s", f"{peer:.2f} s", f"{peer / ours:.1f}x"
            header = ["Files", "symcount", "onnx-shape-inference", "Ratio"]
            table("Symbolic shape inference, in process", header, [row])


SECTIONS = ("headline", "corpus_files", "growth", "subcommands", "python_calls", "shape_inference")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--folder", type=Path, default=HERE.parent / "build" / "speed")
    parser.add_argument("--corpus", type=Path)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    folders = filter(None, (options.folder, options.corpus))
    subprocess.run([sys.executable, HERE / "speed_inputs.py", *folders], check=True)
    # As `pip install` does, in case this is an editable install that may not write bytecode.
    compileall.compile_dir(Path(find_spec("symcount").origin).parent, quiet=1)
    bench = Bench(options.folder)
    for section in options.sections or SECTIONS:
        getattr(bench, section)()


if __name__ == "__main__":
    main()
