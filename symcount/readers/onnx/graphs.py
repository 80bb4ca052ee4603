"""From protobuf messages to a `Network`. Declared shapes inside a graph are never read."""

from collections.abc import Mapping
from typing import Any

from symcount.errors import SymcountError
from symcount.graph import Graph, Network, Node, Stored
from symcount.graph.order import running_order
from symcount.readers.onnx.inputs import read_inputs
from symcount.readers.onnx.scopes import scope_of
from symcount.readers.onnx.tensors import constant, read_sparse_tensor, read_tensor

MAX_NODES = 2_000_000


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace")


class _GraphReader:
    def __init__(self, opsets: Mapping[str, int]) -> None:
        self.opsets = opsets

    def attribute(self, proto: Any) -> Any:
        match proto.type:  # the numbers of `AttributeProto.AttributeType`
            case 1:
                return proto.f
            case 2:
                return proto.i
            case 3:
                return _text(proto.s)
            case 4:
                return read_tensor(proto.t)
            case 5:
                inputs = dict.fromkeys(info.name for info in proto.g.input)
                return self.graph(proto.g, inputs)
            case 6:
                return tuple(proto.floats)
            case 7:
                return tuple(proto.ints)
            case 8:
                return tuple(map(_text, proto.strings))
            case 11:
                return read_sparse_tensor(proto.sparse_tensor)
        return None

    def graph(self, proto: Any, inputs: Mapping[str, Any]) -> Graph:
        if len(proto.node) > MAX_NODES:
            raise SymcountError(f"the graph is past the limit of {MAX_NODES:,} nodes")
        stored: dict[str, Stored] = {t.name: read_tensor(t) for t in proto.initializer}
        stored |= {t.values.name: read_sparse_tensor(t) for t in proto.sparse_initializer}
        nodes = []
        for position, node in enumerate(proto.node):
            op, domain, outputs = node.op_type, _domain(node.domain), tuple(node.output)
            attrs = {attribute.name: self.attribute(attribute) for attribute in node.attribute}
            if op == "Constant" and not domain and len(attrs) == len(outputs) == 1:
                stored[outputs[0]] = constant(*attrs.popitem())
                continue
            name = node.name or f"{op}#{position}"
            scope, opset = scope_of(node, name), self.opsets.get(domain, 1)
            nodes.append(Node(op, tuple(node.input), outputs, attrs, name, scope, domain, opset))
        outputs = tuple(info.name for info in proto.output)
        return Graph(running_order(nodes), inputs, outputs, stored)


def read_model(model: Any, name: str) -> Network:
    opsets = {_domain(entry.domain): entry.version for entry in model.opset_import}
    proto = model.graph
    initialized = {t.name for t in proto.initializer}
    initialized |= {t.values.name for t in proto.sparse_initializer}
    inputs, symbols = read_inputs([info for info in proto.input if info.name not in initialized])
    graph = _GraphReader(opsets).graph(proto, inputs)
    return Network(name, graph, symbols, producer=model.producer_name)
