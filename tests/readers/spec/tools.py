import numpy as np
import onnxruntime

import symcount

IMAGE = ["B", 4, 9, 11]
TOKENS = {"shape": ["B", 6, 16], "layout": "channels_last"}
IDS = {"shape": ["B", "S"], "dtype": "int64"}


def spec(shape, *layers, **more):
    return {"symcount": 1, "inputs": {"x": shape}, "layers": list(layers), **more}


def count(shape, *layers, **more):
    return symcount.load(spec(shape, *layers, **more)).count()


def linear(features, **keys):
    return {"type": "linear", "features": features, **keys}


def conv(channels, kernel, **keys):
    return {"type": "conv", "channels": channels, "kernel": kernel, **keys}


def repeat(times, *layers, **keys):
    return {"type": "repeat", "times": times, "layers": list(layers), **keys}


def run(proto, ledger):
    """The outputs that ONNX Runtime gives for inputs of the ledger's shapes."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    rng = np.random.default_rng(0)
    feeds = {
        given.name: rng.random(ledger.inputs[given.name]).astype(
            np.int64 if "int64" in given.type else np.float32
        )
        for given in session.get_inputs()
    }
    return dict(zip(ledger.outputs, session.run(list(ledger.outputs), feeds), strict=True))


def check_in_runtime(model, **sizes):
    """The built model gives the counted shapes, and its learned tensors the counted parameters."""
    ledger, proto = model.count(sizes), model.to_onnx()
    outputs = run(proto, ledger)
    assert {name: array.shape for name, array in outputs.items()} == ledger.outputs
    assert all(np.isfinite(array).all() for array in outputs.values())
    learned = [t for t in proto.graph.initializer if t.name.endswith(("weight", "bias"))]
    assert sum(int(np.prod(tensor.dims)) for tensor in learned) == ledger.params
