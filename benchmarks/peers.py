"""The peers' side of `speed.py`, which runs this file in their own environment.

python peers.py count FILE INPUTS_JSON    onnx-tool's table, then its totals as JSON
python peers.py infer FILE...             onnx-shape-inference's seconds for each file, as JSON
"""

import json
import sys
import time


def count(path, inputs):
    import numpy as np
    import onnx_tool
    from onnx.helper import tensor_dtype_to_np_dtype

    model = onnx_tool.Model(path)
    types = {info.name: info.type.tensor_type.elem_type for info in model.mproto.graph.input}
    feeds = {
        name: np.ones(shape, tensor_dtype_to_np_dtype(types[name]))
        for name, shape in json.loads(inputs).items()
    }
    graph = model.graph
    graph.graph_reorder_nodes()
    graph.shape_infer(feeds)
    graph.profile()
    graph.print_node_map()
    outputs = {
        info.name: [int(size) for size in graph.tensormap[info.name].get_shape()]
        for info in model.mproto.graph.output
    }
    # It also counts additions of biases and elementwise work, so its MACs are another quantity.
    print(json.dumps({"params": int(graph.params), "outputs": outputs}))


def infer(*paths):
    import logging

    import onnx
    import onnx_ir
    from onnx_shape_inference import infer_symbolic_shapes

    logging.disable(logging.CRITICAL)

    def once(proto):
        model = onnx_ir.from_proto(proto)
        start = time.perf_counter()
        infer_symbolic_shapes(model, warn_on_missing=False)
        return time.perf_counter() - start

    seconds = {}
    for path in paths:
        proto = onnx.load(path)
        del proto.graph.value_info[:]
        try:
            seconds[path] = min(once(proto) for _ in range(3))
        except Exception:
            continue
    print(json.dumps(seconds))


if __name__ == "__main__":
    {"count": count, "infer": infer}[sys.argv[1]](*sys.argv[2:])
