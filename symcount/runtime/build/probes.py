"""A model with nodes and outputs added, to show what happens inside it. Each is serialized."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from symcount.infer.trace import Step
from symcount.runtime.execute.onnx_file import graphs
from symcount.runtime.lazy_onnx import onnx

# Times this, a float32 overflows just where a float16 would, and a power of two loses no bits.
_TO_FLOAT32_LIMIT = 2.0**112


def is_optional(step: Step) -> bool:
    """Whether it makes an optional value, which a Shape node cannot read."""
    return step.node.op == "Optional"


def shape_probe(name: str) -> str:
    return f"symcount/shape/{name}"


def with_outputs(
    model: onnx.ModelProto, names: Iterable[str], nodes: Iterable[onnx.NodeProto] = ()
) -> bytes:
    declared = {info.name for info in model.graph.output}
    outputs = (onnx.ValueInfoProto(name=name) for name in names if name not in declared)
    addition = onnx.ModelProto(graph=onnx.GraphProto(node=nodes, output=outputs))
    if not any(entry.domain in ("", "ai.onnx") for entry in model.opset_import):
        addition.opset_import.add(version=13)
    # Protobuf reads two messages in a row as one.
    return bytes(model.SerializeToString() + addition.SerializeToString())


def with_shape_probes(model: onnx.ModelProto, names: Sequence[str]) -> bytes:
    probes = list(map(shape_probe, names))
    nodes = (
        onnx.NodeProto(op_type="Shape", input=[name], output=[probe], name=probe)
        for name, probe in zip(names, probes, strict=True)
    )
    return with_outputs(model, probes, nodes)


def with_float16_range(model: onnx.ModelProto, names: Collection[str]) -> bytes:
    """These float16 tensors become infinite past their range, also where float32 kernels run."""
    changed = onnx.ModelProto()
    changed.CopyFrom(model)
    factor = onnx.numpy_helper.from_array(
        np.array(_TO_FLOAT32_LIMIT, np.float32), "symcount/factor"
    )
    changed.graph.initializer.append(factor)
    for graph in reversed(list(graphs(changed.graph))):
        nodes = []
        for node in graph.node:
            nodes.append(node)
            for slot, name in enumerate(node.output):
                if name in names:
                    made, wide, scaled, back = (f"symcount/{step}/{name}" for step in range(4))
                    node.output[slot] = made
                    nodes += (
                        onnx.helper.make_node("Cast", [made], [wide], to=onnx.TensorProto.FLOAT),
                        onnx.helper.make_node("Mul", [wide, factor.name], [scaled]),
                        onnx.helper.make_node("Div", [scaled, factor.name], [back]),
                        onnx.helper.make_node("Cast", [back], [name], to=onnx.TensorProto.FLOAT16),
                    )
        reordered = onnx.GraphProto(node=nodes)
        del graph.node[:]
        graph.node.extend(reordered.node)
    return with_outputs(changed, ())
