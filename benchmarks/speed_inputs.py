"""The files that `speed.py` times, written once into a folder.

python speed_inputs.py FOLDER NODES [CORPUS]
"""

import json
import random
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import symcount

STAGES = (30, 300)


class Net:
    """Weights are named but absent unless `inline`, as in a model with external data."""

    def __init__(self, width, inline=False):
        self.nodes, self.weights, self.inline = [], [], inline
        self.input = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", width])

    def weight(self, *shape):
        name = f"w{len(self.weights)}"
        if self.inline:
            tensor = numpy_helper.from_array(np.full(shape, 0.01, np.float32), name)
        else:
            tensor = TensorProto(name=name, dims=shape, data_type=TensorProto.FLOAT)
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value="absent.data")
        self.weights.append(tensor)
        return name

    def add(self, op, *inputs):
        name = f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name))
        return name

    def linear(self, x, inputs, outputs):
        product = self.add("MatMul", x, self.weight(inputs, outputs))
        return self.add("Relu", self.add("Add", product, self.weight(outputs)))

    def model(self, output):
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self.nodes, "net", [self.input], outputs, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)


def matrices():
    net, x = Net(4096, inline=True), "x"
    for _ in range(20):
        x = net.add("MatMul", x, net.weight(4096, 4096))
    return net.model(x)


def seventy_billion():
    net, x = Net(8192), "x"
    for _ in range(150):
        x = net.add("Add", x, net.linear(net.linear(x, 8192, 28672), 28672, 8192))
    return net.model(x)


def repeated(nodes):
    net = Net(32)
    x = net.linear("x", 32, 64)
    while len(net.nodes) < nodes:
        x = net.add("Add", x, net.linear(net.linear(x, 64, 256), 256, 64))
    return net.model(x)


def irregular(nodes):
    net, x, width, rng = Net(32), "x", 32, random.Random(0)
    while len(net.nodes) < nodes:
        x = net.linear(x, width, width := rng.randrange(8, 4000))
    return net.model(x)


def branching(nodes):
    net, rng = Net(32), random.Random(0)
    x = net.linear("x", 32, 64)
    while len(net.nodes) < nodes:
        widths = [rng.randrange(8, 4000) for _ in range(290)]
        x = net.add("Sum", *(net.linear(net.linear(x, 64, w), w, 64) for w in widths))
    return net.model(x)


def staged(stages):
    """Each stage is three identical blocks, and so gets a depth symbol of its own."""
    net, x, width = Net(32), "x", 32
    for stage in range(stages):
        x = net.linear(x, width, width := 64 + 8 * stage)
        for _ in range(3):
            x = net.add("Add", x, net.linear(x, width, width))
    return net.model(x)


def staged_spec(stages):
    symbols, layers = {"d": {"role": "width", "value": 8}}, []
    for stage in range(stages):
        symbols[f"L{stage}"] = {"role": "depth", "value": 3}
        linear = {"type": "linear", "features": f"{8 + stage}*d"}
        block = [linear, {"type": "relu"}]
        layers += linear, {"type": "repeat", "times": f"L{stage}", "layers": block}
    spec = {"symcount": 1, "symbols": symbols, "inputs": {"x": ["B", 32]}, "layers": layers}
    return json.dumps(spec)


def training_runs():
    """10,000 runs under Chinchilla's law, with 1% of noise."""
    rng, lines = random.Random(0), ["params,tokens,loss"]
    for params in np.geomspace(1e7, 1e10, 100):
        for tokens in params * np.geomspace(2, 300, 100):
            loss = 1.69 + 406.4 / params**0.34 + 410.7 / tokens**0.28
            lines.append(f"{params},{tokens},{loss * rng.gauss(1, 0.01)}")
    return "\n".join(lines)


def corpus_files(corpus, folder):
    """Each model that has labelled sizes, with its weights filled in, beside its label."""
    sys.path.insert(0, str(corpus))
    import oracle

    for packed in sorted(corpus.glob("*/*.onnx.xz")):
        label = packed.with_suffix("").with_suffix(".json")
        copy = folder / label.relative_to(corpus)
        if label.exists() and "points" in json.loads(label.read_text()) and not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            onnx.save(oracle.fill(oracle.load(packed)), copy.with_suffix(".onnx"))
            copy.write_bytes(label.read_bytes())


def main(folder, nodes, corpus=None):
    makers = {"matrices.onnx": matrices, "70b.onnx": seventy_billion, "runs.csv": training_runs}
    makers["resnet50.onnx"] = lambda: symcount.load("resnet50").to_onnx()
    for make in (repeated, irregular, branching):
        makers |= {f"{make.__name__}-{n}.onnx": partial(make, n) for n in (nodes // 10, nodes)}
    for n in STAGES:
        makers[f"stages-{n}.onnx"] = partial(staged, n)
        makers[f"stages-{n}.json"] = partial(staged_spec, n)
    for name, make in makers.items():
        if not (path := folder / name).exists():
            made = make()
            path.write_bytes(made.encode() if isinstance(made, str) else made.SerializeToString())
    if corpus:
        corpus_files(corpus, folder / "corpus")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), *map(Path, sys.argv[3:]))
