"""What ONNX Runtime and the file itself say about a built model, without symcount's rules."""

import math
import re

import onnx
from onnx import helper

from tests.graphs import run


def every_shape(model, **inputs):
    """The shape of each tensor, from one run."""
    probed = onnx.ModelProto()
    probed.CopyFrom(model)
    made = [name for node in model.graph.node for name in node.output if name]
    probed.graph.node.extend(helper.make_node("Shape", [name], [f"?{name}"]) for name in made)
    probed.graph.output.extend(onnx.ValueInfoProto(name=f"?{name}") for name in made)
    results = run(probed, **inputs)
    shapes = {tensor.name: tuple(tensor.dims) for tensor in model.graph.initializer}
    return shapes | inputs | {name: tuple(results[f"?{name}"].tolist()) for name in made}


def learned_elements(model):
    """A spec calls its learned tensors weight or bias, as PyTorch does."""
    learned = (t for t in model.graph.initializer if re.search(r"(weight|bias)$", t.name))
    return sum(math.prod(tensor.dims) for tensor in learned)


def macs(model, shapes):
    """The textbook counts, from the shapes that ran."""
    total = 0
    for node in model.graph.node:
        x, w, v, *_ = *(shapes.get(name) for name in node.input), None, None
        out = math.prod(shapes[node.output[0]])
        match node.op_type:
            case "Conv":
                total += out * math.prod(w[1:])
            case "ConvTranspose":
                total += math.prod(x) * math.prod(w[1:])
            case "MatMul" | "Gemm":
                total += out * x[-1]
            case "RNN" | "GRU" | "LSTM":
                total += x[0] * x[1] * (math.prod(w) + math.prod(v))
            case "Attention":  # each query feature and each output feature meets every key
                total += w[-2] * (math.prod(x) + out)
    return total
