"""A graph with every `Repeat` written out, block by block."""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from symcount.dims.names import unused_name
from symcount.errors import SymcountError
from symcount.graph import Graph, Node, Repeat, Stored, bind

MAX_UNROLLED_NODES = 200_000

# What each name has become: several names, for a tensor that leaves every block.
Names = ChainMap[str, list[str]]


class Unrolled(NamedTuple):
    graph: Graph
    copied_from: Mapping[str, str]  # the name that each stored tensor had in its body


class _Place(NamedTuple):
    """The block that is being written, and how it renames what is inside it."""

    name: Callable[[str], str] = str
    scope: Callable[[tuple[str, ...]], tuple[str, ...]] = tuple

    def inside(self, repeat: Node, index: int) -> "_Place":
        label, depth = ".".join(repeat.scope) or repeat.name, len(repeat.scope)

        def name(old: str) -> str:
            rest = old.removeprefix(label)
            own = rest if rest != old and rest[:1] in (".", "/") else f".{old.lstrip('/')}"
            return self.name(f"{label}.{index}{own}")

        return _Place(name, lambda old: self.scope((*old[:depth], str(index), *old[depth:])))


class _Unroller:
    def __init__(self) -> None:
        self.copied_from: dict[str, str] = {}
        self._tensors: set[str] = set()
        self._written = 0

    def graph(self, graph: Graph, outer: Names, place: _Place) -> Graph:
        names = outer.new_child()
        inputs = {self._new(name, names, place): tensor for name, tensor in graph.inputs.items()}
        nodes: list[Node] = []
        stored: dict[str, Stored] = {}
        self._write(graph, names, place, nodes, stored)
        outputs = []
        for old in graph.outputs:
            for index, new in enumerate(names[old]):
                wanted = old if len(names[old]) == 1 else f"{old}.{index}"
                if not outer and new != wanted:  # the model's outputs keep their names
                    opset = next((node.opset for node in nodes if not node.domain), 1)
                    nodes.append(Node("Identity", (new,), (wanted,), name=wanted, opset=opset))
                outputs.append(new if outer else wanted)
        return Graph(tuple(nodes), inputs, tuple(outputs), stored)

    def _new(self, old: str, names: Names, place: _Place) -> str:
        new = old and unused_name(place.name(old), self._tensors)
        self._tensors.add(new)
        names[old] = [new]
        return new

    def _write(
        self,
        graph: Graph,
        names: Names,
        place: _Place,
        nodes: list[Node],
        stored: dict[str, Stored],
    ) -> None:
        self._require_room(len(graph.nodes) + 1)
        self._written += len(graph.nodes) + 1
        for old, tensor in graph.stored.items():
            new = self._new(old, names, place)
            stored[new], self.copied_from[new] = tensor, old
        for node in graph.nodes:
            inputs = tuple(name and names[name][-1] for name in node.inputs)
            if (node.domain, node.op) == ("symcount", "Repeat"):
                self._write_blocks(node, inputs, names, place, nodes, stored)
                continue
            attrs = {
                key: self.graph(value, names, place) if isinstance(value, Graph) else value
                for key, value in node.attrs.items()
            }
            outputs = tuple(self._new(name, names, place) for name in node.outputs)
            renamed = node._replace(name=place.name(node.name), scope=place.scope(node.scope))
            nodes.append(renamed._replace(inputs=inputs, outputs=outputs, attrs=attrs))

    def _write_blocks(
        self,
        node: Node,
        carried: Sequence[str],
        names: Names,
        place: _Place,
        nodes: list[Node],
        stored: dict[str, Stored],
    ) -> None:
        repeat: Repeat = node.attrs["repeat"]
        if not isinstance(repeat.times, int):
            raise SymcountError(f"{node.name} repeats {repeat.times} times; set that with --set")
        self._require_room(repeat.times * (min(len(body.nodes) for body in repeat.bodies) + 1))
        leaving: list[list[list[str]]] = [
            [[] for _ in body.outputs[len(carried) :]] for body in repeat.bodies
        ]
        for index in range(repeat.times):
            phase = index % len(repeat.bodies)
            body = bind(repeat.bodies[phase], {repeat.counter: index})
            inner = names.new_child({a: [b] for a, b in zip(body.inputs, carried, strict=True)})
            self._write(body, inner, place.inside(node, index), nodes, stored)
            for collected, name in zip(leaving[phase], body.outputs[len(carried) :], strict=True):
                collected += inner[name]
            carried = [inner[name][-1] for name in body.outputs[: len(carried)]]
        results = [[name] for name in carried] + [group for body in leaving for group in body]
        names.update(zip(node.outputs, results, strict=True))

    def _require_room(self, nodes: int) -> None:
        if self._written + nodes > MAX_UNROLLED_NODES:
            raise SymcountError(
                f"written out, the model is past the limit of {MAX_UNROLLED_NODES:,} nodes; "
                "lower its depth with --set"
            )


def unroll(graph: Graph) -> Unrolled:
    unroller = _Unroller()
    return Unrolled(unroller.graph(graph, ChainMap(), _Place()), unroller.copied_from)
