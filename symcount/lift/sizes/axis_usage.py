"""How each size is used, gathered during the walk, for deciding afterwards what grows."""

from collections.abc import Iterable
from typing import NamedTuple

from symcount.dims import Dim, ratio, symbols_of
from symcount.dims.expr import Symbol, atoms_of
from symcount.graph import Node, Shape
from symcount.infer.queries import given, is_product, reads_elements
from symcount.infer.trace import Step, Value
from symcount.lift.sizes.unknowns import Kind, Solver

_PRODUCIBLE = (Kind.STORED, Kind.WIDTH, Kind.HEADS, Kind.FACTOR)


class Produced(NamedTuple):
    size: Dim
    node: Node  # the learned layer that gives this axis its size


class Table(NamedTuple):
    rows: Dim
    by_input: bool  # looked up by an input's values, not by position


def _shape(value: Value) -> Shape:
    return value.tensor.shape if value.tensor is not None else ()


class Evidence:
    def __init__(self, solver: Solver) -> None:
        self.solver = solver
        self.learned: set[Value] = set()  # parameters, and what is made of them alone
        self.features: set[Value] = set()  # the inputs, and what layers compute
        self.produced: list[Produced] = []
        self.summed: list[Dim] = []  # by each contraction
        self.head_sizes: list[Dim] = []  # innermost axes where activations multiply each other
        self.indexed: list[Dim] = []  # axes from which single elements are picked
        self.sliced: list[Dim] = []
        self.tables: list[Table] = []
        self.kernels: list[tuple[str, Dim]] = []
        self.attention_stages: list[list[Shape]] = []  # what each such stage carries
        self.sizes_seen: dict[tuple[int, Dim], Dim] = {}  # by axis from the end, and number
        self.on_trunk: set[Dim] = set()
        self.halving: list[Node] = []  # layers that halve the channels of a stage that grows
        self.has_groups = False

    def enter(self, inputs: Iterable[Value]) -> None:
        """A graph's inputs are features, unless a loop carries a weight in."""
        for value in inputs:
            is_learned = not self.learned.isdisjoint((value, *value.sources))
            (self.learned if is_learned else self.features).add(value)

    def observe(self, step: Step) -> None:
        if not reads_elements(step):
            return
        inputs = given(step.inputs)
        data = [value for value in inputs if value in self.features]
        if data or not step.rule or is_product(step):
            self.features.update(step.outputs)
        elif not self.learned.isdisjoint(inputs):
            self.learned.update(step.outputs)
        if step.rule is None or step.outcome is None or not step.outputs:
            return
        if data:
            self._note_input_sizes(_shape(step.outputs[0]))
        roles = step.rule.roles
        weights = [
            value
            for slot, value in enumerate(step.inputs)
            if value and value in self.learned and roles.get(slot) == "weight"
        ]
        if step.outcome.macs != 0:
            self._note_contraction(step, step.outcome.summed, weights, data)
        elif weights and "index" in roles.values():
            self.tables.append(Table(_shape(weights[0])[0], by_input=bool(data)))
            self._note_widths(step, data)

    def _note_input_sizes(self, shape: Shape) -> None:
        for axis, size in enumerate(shape, -len(shape)):
            if self.solver.free(size, kinds=[Kind.INPUT]):
                self.sizes_seen.setdefault((axis, self.solver.exported(size)), size)

    def _note_contraction(
        self, step: Step, summed: Dim, weights: list[Value], data: list[Value]
    ) -> None:
        self.summed.append(summed)
        self.on_trunk.update(_shape(step.outputs[0]))
        if not weights:
            if data:
                innermost = (_shape(value)[-1] for value in data if len(_shape(value)) > 2)
                self.head_sizes += (summed, *innermost)
            return
        if not data and len(weights) > 1:  # learned vectors, such as queries, stand in for features
            self.produced.append(Produced(summed, step.node))
        self._note_halving(step, data)
        self._note_widths(step, data or [v for v in step.inputs[:1] if v and v is not weights[-1]])
        if not self.solver.free(summed, kinds=[Kind.WIDTH]):
            kinds = self.solver.kinds
            for atom in atoms_of(self.solver.resolve(summed)):
                if isinstance(atom, Symbol) and kinds.get(atom.name) == Kind.INPUT:
                    kinds[atom.name] = Kind.CHANNELS

    def _note_halving(self, step: Step, data: list[Value]) -> None:
        """After blocks that grow, a convolution to half the channels stays at half of them."""
        if step.node.op != "Conv" or not data or step.region is not None:
            return
        solver = self.solver
        before, after = solver.resolve(_shape(data[0])[1]), _shape(step.outputs[0])[1]
        has_grown = any(n in solver.numbers and n not in solver.kinds for n in symbols_of(before))
        if has_grown and solver.exported(before) == 2 * solver.exported(after):
            solver.equal(after, ratio(before, 2), "channels")
            self.halving.append(step.node)

    def _note_widths(self, step: Step, data: list[Value]) -> None:
        """Mark the axes of a learned layer's output that its input does not have."""
        solver = self.solver
        entering = solver.free(*(size for value in data for size in _shape(value)))
        for size in _shape(step.outputs[0]):
            made = [name for name in solver.free(size, kinds=_PRODUCIBLE) if name not in entering]
            if made or solver.unknown(size, Kind.CHANNELS):
                self.produced.append(Produced(size, step.node))
            solver.kinds.update((n, Kind.WIDTH) for n in made if solver.kinds[n] == Kind.STORED)
