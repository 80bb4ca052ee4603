"""Small ONNX models for tests, and what ONNX Runtime makes of them."""

import numpy as np
import onnx
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper


class Builder:
    """`net.Conv(x, net.weight(8, 3, 3, 3), pads=[1] * 4)` adds a node and names its output."""

    def __init__(self, opset=20):
        self.opset = opset
        self.nodes, self.inputs, self.initializers = [], [], []
        self.learned = 0  # elements handed out by `weight`
        self._random = np.random.default_rng(0)

    def input(self, name, *shape, dtype=TensorProto.FLOAT):
        self.inputs.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def constant(self, value, dtype=None):
        name = f"stored{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def weight(self, *shape):
        self.learned += int(np.prod(shape))
        return self.constant(self._random.normal(0, 0.05, shape), np.float32)

    def node(self, op, *inputs, outputs=1, name=None, **attrs):
        """Inputs that are not names become constants: float32 for floats, else int64."""
        names = [i if isinstance(i, str) else self._literal(i) for i in inputs]
        made = [f"t{len(self.nodes)}_{n}" for n in range(outputs)]
        name = f"{op}{len(self.nodes)}" if name is None else name
        self.nodes.append(helper.make_node(op, names, made, name=name, **attrs))
        return made[0] if outputs == 1 else made

    def _literal(self, value):
        array = np.asarray(value)
        return self.constant(array, np.float32 if array.dtype == np.float64 else None)

    def __getattr__(self, op):
        return lambda *inputs, **attrs: self.node(op, *inputs, **attrs)

    def model(self, *outputs):
        declared = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, declared, self.initializers)
        domains = {node.domain for node in self.nodes} - {""}
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += (helper.make_opsetid(domain, 1) for domain in sorted(domains))
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def run(model, **shapes):
    """The outputs by name, from an unoptimized run on inputs of these shapes, filled with ones."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    session = ort.InferenceSession(model.SerializeToString(), options)
    feeds = {}
    for info in model.graph.input:
        tensor = info.type.tensor_type
        shape = shapes.get(info.name, [dim.dim_value for dim in tensor.shape.dim])
        feeds[info.name] = np.ones(shape, helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def runtime_shapes(model, **shapes):
    return {name: np.shape(array) for name, array in run(model, **shapes).items()}
