"""The values that a loop carries from run to run: fixed, counting, or growing by equal steps."""

from collections.abc import Callable, Collection, Mapping

from symcount.dims import Dim, require_equal, symbols_of
from symcount.graph import Graph, Node, Shape, Tensor
from symcount.infer.predicates import scalar
from symcount.infer.trace import Region, Step, Value
from symcount.ops.sequences import any_item, uniform


class LoopWiring:
    """What can be told of a body before it is interpreted."""

    def __init__(self, body: Graph, outer: Mapping[str, Value]) -> None:
        self.body = body
        self.outer = outer
        self.producers: dict[str, Node] = {
            name: node for node in body.nodes for name in node.outputs
        }

    def original(self, name: str, through: Collection[str] = ("Identity",)) -> str:
        while (node := self.producers.get(name)) and node.op in through and node.inputs:
            name = node.inputs[0]
        return name

    def increment(self, entering: str, leaving: str) -> Dim | None:
        """The constant that each run adds to a counter."""
        node = self.producers.get(self.original(leaving))
        if node is None or node.op not in ("Add", "Sub") or len(node.inputs) != 2:
            return None
        left, right = map(self.original, node.inputs)
        if node.op == "Add" and right == entering:
            left, right = right, left
        step = self._constant(right) if left == entering else None
        return step if step is None or node.op == "Add" else -step

    def _constant(self, name: str) -> Dim | None:
        name = self.original(name, ("Identity", "Cast", "CastLike"))
        if name in self.body.stored:
            return scalar(Value(name, self.body.stored[name].tensor, None))
        is_inner = name in self.producers or name in self.body.inputs
        return None if is_inner else scalar(self.outer[name])


class Carried:
    """One value that a body hands to its next run."""

    def __init__(self, first: Value, entering: str, leaving: str, wiring: LoopWiring) -> None:
        self.first = first
        self.name = entering
        self.is_fixed = wiring.original(leaving) == entering
        self.keeps_elements = wiring.original(leaving, ("Identity", "Transpose")) == entering
        self.increment = None if scalar(first) is None else wiring.increment(entering, leaving)
        self.base = first.tensor
        self.growth: Shape = ()

    def after(self, runs: Dim) -> Tensor | None:
        if self.base is None or self.is_fixed:
            return self.base
        steps = self.growth or (0,) * self.base.rank
        shape = tuple(n + step * runs for n, step in zip(self.base.shape, steps, strict=True))
        start = scalar(self.first)
        value = None if self.increment is None or start is None else start + self.increment * runs
        items = None if self.base.items is None else ()
        return Tensor(shape, self.base.dtype, None if value is None else (value,), items)

    def value(self, name: str, runs: Dim, region: Region | None, step: Step) -> Value:
        sources = [self.first] if self.keeps_elements or self.increment is not None else []
        return Value(name, self.after(runs), region, step, sources=sources)

    def at_start(self, step: Step) -> Value:
        """A first state is no weight, wherever the body uses it."""
        first = self.first
        return first if self.is_fixed else Value(self.name, first.tensor, first.region, step)

    def holds(self, agree: Callable[[Dim, Dim], bool], result: Tensor | None, index: Dim) -> bool:
        """Whether the body's result has the shape that the next run was taken to get."""
        wanted = self.after(index + 1)
        if result is None or wanted is None:
            return result is wanted
        if result.rank != wanted.rank:
            return False
        for made, size in zip(result.shape, wanted.shape, strict=True):
            # Two unrelated axes, such as the batch of two inputs, must be one; others have changed.
            own = symbols_of(size, index)
            are_unrelated = symbols_of(size) and symbols_of(made) and not own & symbols_of(made)
            if not agree(made, size) and not are_unrelated:
                return False
            require_equal(size, made, "a loop's carried sizes")
        return True

    def learn(self, result: Tensor | None) -> None:
        """Take the change in one run as that of every run."""
        if result is None or self.base is None:
            self.base = None
            return
        if self.base.items is not None and self.base.shape == (0,):
            self.base = uniform(0, any_item(result))
        if result.rank == self.base.rank:
            self.growth = tuple(b - a for a, b in zip(self.base.shape, result.shape, strict=True))
