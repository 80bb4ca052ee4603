"""One build of the constructor, as a flat list of operations whose sizes are all numbers."""

from collections.abc import Mapping
from typing import Any

from symcount.dims import Dim
from symcount.dims.expr import Number
from symcount.errors import SymcountError
from symcount.graph import Graph, Network, Node, Repeat, Stored, bind, subgraphs
from symcount.graph.roles import PARAMETER_ROLES, Role
from symcount.infer.trace import Step, Value
from symcount.ledger.ledger import Overrides, ledger_of


class Operation:
    """A node with the tensors that it read and made. Its operands have become attributes."""

    __slots__ = ("inputs", "is_costly", "macs", "node", "outputs", "owns", "position", "stored")

    def __init__(self, step: Step, stored: Mapping[str, Stored]) -> None:
        node = step.node
        attrs = {name: value for name, value in node.attrs.items() if name != "given"}
        values: list[Value | None] = list(step.inputs)
        for slot, name in step.rule.operands.items() if step.rule else ():
            if slot < len(values) and (tensor := step.tensors[slot]):
                attrs[name], values[slot] = tensor.value or (), None
        names = tuple(value.name if value else "" for value in values)
        self.node = node._replace(inputs=names, attrs=attrs)
        self.inputs = [value.tensor if value else None for value in values]
        self.outputs = [value.tensor for value in step.outputs]
        self.stored = [stored.get(name) for name in names]
        self.macs: Dim = step.outcome.macs if step.outcome else 0
        is_learned = any(entry and entry.role in PARAMETER_ROLES for entry in self.stored)
        self.is_costly = is_learned or self.macs != 0 or bool(step.problem)
        self.owns: tuple[int, ...] = ()  # the inputs that are parameters, read for the first time
        self.position = 0

    def sizes(self) -> tuple[Any, ...]:
        """All that tells it from the same operation in another block."""
        shapes = (tensor and tensor.shape for tensor in (*self.inputs, *self.outputs))
        whole = (item for item in self.node.attrs.items() if isinstance(item[1], int | tuple))
        flags = ((entry.frozen, entry.active) for entry in self.stored if entry)
        return (*shapes, *whole, *flags)


class Run:
    def __init__(self, values: Mapping[str, Number], network: Network, overrides: Overrides):
        self.values = values
        self.network = network._replace(graph=_unrolled(network.graph))
        self.graph = self.network.graph
        ledger = ledger_of(self.network, overrides)
        if ledger.shapeless or ledger.symbols.keys() - network.symbols.keys():
            raise SymcountError("some of its sizes are unknown, or depend on the data")
        self.totals = (ledger.totals.params, ledger.totals.macs)
        stored = {
            value.name: value.stored._replace(
                role=ledger.uses[value].role if value in ledger.uses else Role.UNUSED,
                frozen=value in ledger.frozen,
            )
            for value in ledger.trace.stored
            if value.stored
        }
        self.operations = self._needed([Operation(step, stored) for step in ledger.trace.steps])
        self.producers = {name: op for op in self.operations for name in op.node.outputs}
        self.last_read = dict.fromkeys(self.graph.outputs, len(self.operations))
        seen: set[str] = set()
        for position, op in enumerate(self.operations):
            op.position = position
            for slot, (name, entry) in enumerate(zip(op.node.inputs, op.stored, strict=True)):
                self.last_read[name] = max(position, self.last_read.get(name, 0))
                if entry and entry.role in PARAMETER_ROLES and name not in seen:
                    seen.add(name)
                    op.owns += (slot,)

    def _needed(self, operations: list[Operation]) -> list[Operation]:
        """Without the arithmetic on shapes that led to operands."""
        needed, kept = set(self.graph.outputs), []
        for op in reversed(operations):
            if op.is_costly or not needed.isdisjoint(op.node.outputs):
                needed.update(op.node.inputs)
                kept.append(op)
        return kept[::-1]

    def has_empty_tensor(self) -> bool:
        costly = (op for op in self.operations if op.is_costly)
        return any(tensor and 0 in tensor.shape for op in costly for tensor in op.inputs)


def _unrolled(graph: Graph) -> Graph:
    """The graph with every block of a Repeat written out."""
    if not any(any(subgraphs(node)) for node in graph.nodes):
        return graph
    nodes: list[Node] = []
    stored = dict(graph.stored)
    for node in graph.nodes:
        repeat: Repeat | None = node.attrs.get("repeat")
        if repeat is None:
            if any(subgraphs(node)):
                raise SymcountError(f"it has control flow, in {node.name}")
            nodes.append(node)
            continue
        assert isinstance(repeat.times, int)
        results = node.inputs
        for block in range(repeat.times):
            body = repeat.bodies[block % len(repeat.bodies)]
            body = _unrolled(bind(body, {repeat.counter: block}))
            own = (*body.stored, *(name for inner in body.nodes for name in inner.outputs if name))
            new = {name: f"{name}@{block}" for name in own}
            new |= zip(body.inputs, results, strict=False)
            stored |= {new[name]: entry for name, entry in body.stored.items()}
            nodes += (_renamed(inner, new, len(node.scope), block) for inner in body.nodes)
            results = tuple(new.get(name, name) for name in body.outputs)
        ends = zip(results, node.outputs, strict=False)
        nodes += (Node("Identity", (a,), (b,), name=b, scope=node.scope) for a, b in ends)
    return graph._replace(nodes=tuple(nodes), stored=stored)


def _renamed(node: Node, new: Mapping[str, str], depth: int, block: int) -> Node:
    return node._replace(
        inputs=tuple(new.get(name, name) for name in node.inputs),
        outputs=tuple(new.get(name, name) for name in node.outputs),
        scope=(*node.scope[:depth], str(block), *(s for s in node.scope[depth:] if s != "*")),
    )
