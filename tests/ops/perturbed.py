"""One input axis is made longer. Where ONNX Runtime rejects that, the rule must reject it too.

Lifting ties sizes by the equalities that rules state, so a missing one gives a wrong width.
"""

import copy

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

import symcount
from symcount.graph import Node
from symcount.ops import find_rule
from tests.graphs import run

_tried = set()
# Where the runtime objects and a rule rightly does not.
EXCUSED = {
    "Resize": "it is the region of interest that it rejects, which changes no shape",
    "SplitToSequence": "the lengths are data here",
    "QLinearMatMul": "ONNX allows a scale for each row, which the runtime lacks",
    "GroupQueryAttention: input 0, axis 1": "it no longer fits the values in seqlens_k",
    "com.microsoft.nchwc": "how far channels are padded depends on the processor",
}


def model_of(node, inputs, opset):
    """Sizes and axes are stored; the rest are inputs."""
    rule = find_rule(Node(node.op_type, (), (), domain=node.domain, opset=opset))
    operands = {name for slot, name in enumerate(node.input) if rule and slot in rule.operands}
    stored = [numpy_helper.from_array(a, name) for name, a in inputs.items() if name in operands]
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in inputs.items()
        if name not in operands
    ]
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    graph = helper.make_graph([node], "case", declared, outputs, stored)
    opsets = {"": 21, node.domain: opset}
    imports = [helper.make_opsetid(*entry) for entry in opsets.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=10)


def runs(node, inputs, opset):
    model, options = model_of(node, inputs, opset), ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    try:
        session = ort.InferenceSession(model.SerializeToString(), options)
        session.run(None, {info.name: inputs[info.name] for info in model.graph.input})
    except Exception:
        return False
    return True


def is_accepted(node, inputs, opset):
    try:
        return not symcount.load(model_of(node, inputs, opset)).count().uncounted
    except symcount.SymcountError:
        return False


def gaps(node, inputs, opset):
    """The axes at which only the runtime objects."""
    if node.op_type in EXCUSED or node.domain in EXCUSED:
        return
    for info in model_of(node, inputs, opset).graph.input:
        array = inputs[info.name]
        for axis in range(array.ndim) if array.size else ():
            longer = np.concatenate([array, np.take(array, [-1], axis)], axis)
            changed = {**inputs, info.name: longer}
            gap = f"{node.op_type}: input {list(node.input).index(info.name)}, axis {axis}"
            is_suspect = gap not in EXCUSED and is_accepted(node, changed, opset)
            if is_suspect and not runs(node, changed, opset):
                yield gap


def vendor_gaps(model, **shapes):
    """The same for each node of another domain in a model, on the tensors that it really gets."""
    opsets = {entry.domain: entry.version for entry in model.opset_import}
    for node in model.graph.node:
        key = node.domain, node.op_type, *map(bool, node.input)
        if node.domain and key not in _tried:
            _tried.add(key)
            exposed = copy.deepcopy(model)
            exposed.graph.ClearField("output")
            apart = copy.deepcopy(node)
            for slot, name in enumerate(node.input):
                apart.input[slot] = name and f"input{slot}"
                if name:
                    exposed.graph.node.append(
                        helper.make_node("Identity", [name], [f"input{slot}"])
                    )
                    exposed.graph.output.add(name=f"input{slot}")
            inputs = run(exposed, **shapes)
            if runs(apart, inputs, opsets[node.domain]):
                yield from gaps(apart, inputs, opsets[node.domain])
