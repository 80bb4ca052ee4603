"""Small specs and exports for the tests of the laws."""

import numpy as np
from onnx import TensorProto

import symcount
from tests.graphs import Builder


def spec(shape, *layers, **symbols):
    """A symbol is given as a width's value, or as (role, value)."""
    described = {
        name: dict(
            zip(("role", "value"), own if isinstance(own, tuple) else ("width", own), strict=True)
        )
        for name, own in symbols.items()
    }
    return {"symcount": 1, "symbols": described, "inputs": {"x": shape}, "layers": list(layers)}


def model(shape, *layers, **symbols):
    return symcount.load(spec(shape, *layers, **symbols))


def conv(channels, kernel, **more):
    return {"type": "conv", "channels": channels, "kernel": kernel, "bias": False, **more}


def linear(features, **more):
    return {"type": "linear", "features": features, "bias": False, **more}


def repeat(times, *layers):
    return {"type": "repeat", "times": times, "layers": list(layers)}


def spelled_out_attention(*, mask, tokens=("B", "S"), width=64, heads=4, kv_heads=2, window=5):
    """One attention layer as PyTorch exports it, with its key-value heads copied."""
    net, size = Builder(), width // heads
    ids = net.input("tokens", *tokens, dtype=TensorProto.INT64)
    x = net.Gather(net.weight(100, width), ids)

    def projected(count):
        flat = net.MatMul(x, net.weight(width, count * size))
        return net.Transpose(net.Reshape(flat, [0, 0, count, size]), perm=[0, 2, 1, 3])

    def copied(few):
        many = net.Expand(net.Unsqueeze(few, [2]), [1, 1, heads // kv_heads, 1, 1])
        return net.Reshape(many, [0, heads, -1, size])

    q, k, v = projected(heads), copied(projected(kv_heads)), copied(projected(kv_heads))
    scores = net.Mul(net.MatMul(q, net.Transpose(k, perm=[0, 1, 3, 2])), 0.25)
    if isinstance(mask, np.ndarray):
        scores = net.Add(scores, net.Where(net.constant(mask), 0.0, -1e30))
    elif mask:
        keys = net.Range(0, net.Gather(net.Shape(ids), 1), 1)
        queries = net.Unsqueeze(keys, [1])
        seen = net.LessOrEqual(keys, queries)
        if mask == "sliding":
            seen = net.And(seen, net.Greater(keys, net.Sub(queries, window)))
        scores = net.Add(scores, net.Where(seen, 0.0, float(np.finfo(np.float32).min)))
    mixed = net.Transpose(net.MatMul(net.Softmax(scores), v), perm=[0, 2, 1, 3])
    return net.model(net.MatMul(net.Reshape(mixed, [0, 0, width]), net.weight(width, width)))


def fused_attention(**options):
    """The same layer as a spec."""
    described = spec(
        {"shape": ["B", "S"], "dtype": "int64"},
        {"type": "embedding", "vocabulary": 100, "features": 64},
        {"type": "attention", "heads": 4, "kv_heads": 2, "bias": False, **options},
        S=("sequence", 16),
    )
    return symcount.load(described)
