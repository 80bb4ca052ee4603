"""A small transformer as an exporter writes it, with its checkpoint, and with faults on request."""

import json
import zlib

import numpy as np
from onnx import TensorProto, helper

from tests.graphs import Builder

WIDTH, HEADS, INNER, VOCABULARY, POSITIONS, BLOCKS = 16, 2, 24, 40, 64, 3
HEAD = WIDTH // HEADS
CONFIG = {
    "model_type": "opt", "architectures": ["OPTForCausalLM"], "activation_function": "relu",
    "hidden_size": WIDTH, "ffn_dim": INNER, "num_attention_heads": HEADS,
    "num_hidden_layers": BLOCKS, "vocab_size": VOCABULARY, "max_position_embeddings": POSITIONS - 2,
    "layer_norm_eps": 1e-5,
}  # fmt: skip


def save_checkpoint(path, arrays):
    """In the safetensors format, written here from its description."""
    codes = {"float32": "F32", "float16": "F16", "uint8": "U8", "int32": "I32", "int64": "I64"}
    header, end = {}, 0
    for name, array in arrays.items():
        offsets = [end, end := end + array.nbytes]
        header[name] = {
            "dtype": codes[array.dtype.name],
            "shape": array.shape,
            "data_offsets": offsets,
        }
    text = json.dumps(header).encode()
    data = b"".join(array.tobytes() for array in arrays.values())
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)
    return path


class Transformer:
    """`model` is the export and `weights` its checkpoint. `loaded` replaces what the export has."""

    def __init__(self, *faults, causal=True, cache=False, loaded=None, scopes=True):
        self.net, self.faults, self.weights = Builder(), faults, {}
        self._loaded, self._scopes, self._cache = loaded or {}, scopes, cache
        self._presents = []
        ids = self.net.input("input_ids", "batch", "new", dtype=TensorProto.INT64)
        hidden = self._mask(ids, causal)
        x = self.net.Add(self._lookup("embed_tokens", VOCABULARY, ids), self._positions())
        for block in range(BLOCKS):
            x = self._block(f"layers.{block}", x, hidden)
        table = self.net.Transpose(self._table)
        logits = self.net.MatMul(self._norm("norm", x), table, name="/lm_head/MatMul")
        self.model = self.net.model(self._output(logits, "logits"), *self._presents)

    def _output(self, value, name):
        self.net.nodes.append(helper.make_node("Identity", [value], [name], name))
        return name

    def _name(self, module, op):
        return (
            f"/{module.replace('.', '/').replace('layers/', 'layers.')}/{op}"
            if self._scopes
            else None
        )

    def _weight(self, name, *shape, mean=0.0):
        random = np.random.default_rng(zlib.crc32(name.encode()))
        self.weights[name] = random.normal(mean, 0.25, shape).astype(np.float32)
        return self._loaded.get(name, self.weights[name])

    def _lookup(self, name, rows, indices):
        table = self.net.constant(self._weight(f"{name}.weight", rows, WIDTH))
        self._table = getattr(self, "_table", table)
        return self.net.Gather(table, indices, name=self._name(name, "Gather"))

    def _mask(self, ids, causal):
        """True where a query must not see a key."""
        net = self.net
        mask = net.input("attention_mask", "batch", "all" if self._cache else "new", dtype=7)
        new, total = (net.Gather(net.Shape(x), 1) for x in (ids, mask))
        self._own, self._places = net.Range(0, new, 1), net.Range(net.Sub(total, new), total, 1)
        floor = -1 if "mask without effect" in self.faults else 0
        hidden = net.Unsqueeze(net.Equal(mask, floor), [1, 2])
        queries = net.Unsqueeze(self._own if "mask top left" in self.faults else self._places, [1])
        keys = net.Range(0, total, 1)
        if "window" in self.faults:
            hidden = net.Or(hidden, net.Greater(net.Sub(queries, keys), 20))
        return net.Or(hidden, net.Greater(keys, queries)) if causal else hidden

    def _positions(self):
        places = self._own if "positions restart" in self.faults else self._places
        return self._lookup("embed_positions", POSITIONS, places)

    def _linear(self, name, x, inputs, outputs):
        weight = self._weight(f"{name}.weight", outputs, inputs)
        y = self.net.MatMul(x, weight.T.copy(), name=self._name(name, "MatMul"))
        return self.net.Add(y, self._weight(f"{name}.bias", outputs), name=self._name(name, "Add"))

    def _norm(self, name, x):
        learned = self._weight(f"{name}.weight", WIDTH, mean=1), self._weight(f"{name}.bias", WIDTH)
        epsilon = 1e-6 if "epsilon" in self.faults else 1e-5
        return self.net.LayerNormalization(
            x, *learned, epsilon=epsilon, name=self._name(name, "LN")
        )

    def _heads(self, name, x):
        y = self.net.Reshape(self._linear(name, x, WIDTH, WIDTH), [0, 0, HEADS, HEAD])
        return self.net.Transpose(y, perm=[0, 2, 1, 3])

    def _with_cache(self, block, keys, values):
        joined = [
            self.net.Concat(
                self.net.input(f"past.{block}.{kind}", "batch", HEADS, "past", HEAD), x, axis=2
            )
            for kind, x in (("key", keys), ("value", values))
        ]
        returned = joined[::-1] if "cache swapped" in self.faults else joined
        for kind, x in zip(("key", "value"), returned, strict=True):
            self._presents.append(self._output(x, f"present.{block}.{kind}"))
        return joined

    def _block(self, name, x, hidden):
        net, normed = self.net, self._norm(f"{name}.attn_norm", x)
        q, k, v = (self._heads(f"{name}.{letter}_proj", normed) for letter in "qkv")
        if self._cache:
            k, v = self._with_cache(name[-1], k, v)
        scores = net.Mul(net.MatMul(q, net.Transpose(k, perm=[0, 1, 3, 2])), HEAD**-0.5)
        mixed = net.MatMul(net.Softmax(net.Where(hidden, -1e9, scores)), v)
        mixed = net.Reshape(net.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, WIDTH])
        x = net.Add(x, self._linear(f"{name}.out_proj", mixed, WIDTH, WIDTH))
        inner = self._linear(f"{name}.fc1", self._norm(f"{name}.mlp_norm", x), WIDTH, INNER)
        op = "Gelu" if f"gelu in {name}" in self.faults else "Relu"
        inner = net.node(op, inner, name=self._name(name, op))
        return net.Add(x, self._linear(f"{name}.fc2", inner, INNER, WIDTH))
