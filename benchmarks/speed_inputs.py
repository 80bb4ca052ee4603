"""The files that `speed.py` times, written once into a folder.

python speed_inputs.py FOLDER [CORPUS]
"""

import json
import random
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import symcount

SCALING_NODES = (7_000, 70_000)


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


def corpus_files(corpus, folder):
    """Each labelled model with its weights filled in, beside its label."""
    sys.path.insert(0, str(corpus))
    import oracle

    folder.mkdir(exist_ok=True)
    for packed in sorted(corpus.glob("*/*.onnx.xz")):
        label = json.loads(packed.with_suffix("").with_suffix(".json").read_text())
        path = folder / packed.stem
        if "points" in label and not path.exists():
            onnx.save(oracle.fill(oracle.load(packed)), path)
            path.with_suffix(".json").write_text(json.dumps(label))


def main(folder, corpus=None):
    makers = {"matrices": matrices, "70b": seventy_billion}
    makers["resnet50"] = symcount.load("resnet50").to_onnx
    for make in (repeated, irregular, branching):
        makers |= {f"{make.__name__}-{n}": lambda make=make, n=n: make(n) for n in SCALING_NODES}
    for name, make in makers.items():
        if not (path := folder / f"{name}.onnx").exists():
            path.write_bytes(make().SerializeToString())
    if corpus:
        corpus_files(corpus, folder / "corpus")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
