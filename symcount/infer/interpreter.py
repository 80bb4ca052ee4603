"""The one walk over a graph. It applies each node's rule, and identical nodes share the result."""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress

from symcount.dims import Condition, Dim, Facts, data_size, proves_equal, symbol
from symcount.dims.expr import check_magnitude
from symcount.errors import SizeError, SymcountError
from symcount.graph import Graph, Node, Stored, Tensor, show_shape, subgraphs
from symcount.infer.control_flow import CONTROL_FLOW
from symcount.infer.fallback import recovered, resized_by_data
from symcount.infer.position_limits import require_rows
from symcount.infer.trace import Region, Step, Trace, Value, block_of, held_values
from symcount.ops import Outcome, UndeterminedError, find_rule

MAX_REWALKS = 2_000  # of a loop's body, after its first
MAX_REWALKED_NODES = 200_000
_MOST_NAMED_ELEMENTS = 8
_USUAL_SYMBOL = re.compile(r"[BDHWSdL]\d*")  # a tensor's name that is taken
# A rule raises these on a node that its operator does not allow, and also where it has a bug.
BUGS = (TypeError, LookupError, AttributeError)


class Scope(dict[str, Value]):
    """The names of one graph, in front of those of the graphs around it."""

    def __init__(self, outer: "Scope | None", region: Region | None) -> None:
        self.outer = outer
        self.region = region

    def within(self, region: Region) -> "Scope":
        return Scope(self, region)

    def __missing__(self, name: str) -> Value:
        if self.outer is None:
            raise SymcountError(f"nothing makes the tensor {name!r}; export the model again")
        return self.outer[name]


class Interpreter:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.steps: list[Step] = []
        self.stored: list[Value] = []
        self.notes: list[str] = []
        self.deciding: set[str] = set()
        self._outcomes: dict[Hashable, Outcome] = {}
        self._kept: dict[tuple[int, str, Region | None], Value] = {}
        self._tolerated: list[SizeError] | None = None
        self._walked: set[int] = set()  # the `id` of each nested graph
        self._rewalks = self._rewalked_nodes = 0

    def trace(self, graph: Graph) -> Trace:
        with self.facts.in_force():
            inputs = [Value(name, tensor, None) for name, tensor in graph.inputs.items()]
            for value in inputs:
                self.name_elements(value)
            outputs = self.walk(graph, inputs, Scope(None, None))
        return Trace(
            self.steps,
            dict(zip(graph.inputs, inputs, strict=True)),
            dict(zip(graph.outputs, outputs, strict=True)),
            self.stored,
            self.facts,
            self.notes,
            frozenset(self.deciding),
        )

    def walk_nested(
        self, graph: Graph, inputs: Sequence[Value], outer: Scope, region: Region
    ) -> list[Value]:
        if id(graph) in self._walked and not region.counter:
            self._rewalks += 1
            self._rewalked_nodes += len(graph.nodes)
            if self._rewalks > MAX_REWALKS or self._rewalked_nodes > MAX_REWALKED_NODES:
                raise SymcountError(
                    f"following its loops is past the limit of {MAX_REWALKS:,} runs or "
                    f"{MAX_REWALKED_NODES:,} nodes; export it with shapes that stay from run to run"
                )
        self._walked.add(id(graph))
        return self.walk(graph, inputs, outer.within(region))

    def walk(self, graph: Graph, inputs: Sequence[Value], scope: Scope) -> list[Value]:
        scope.update(zip(graph.inputs, inputs, strict=True))
        for name, stored in graph.stored.items():
            self.store(name, stored, scope)
        for node in graph.nodes:
            self.visit(node, scope)
        return [scope[name] for name in graph.outputs]

    def store(self, name: str, stored: Stored, scope: Scope) -> None:
        """A body that is walked again still stores its tensors once."""
        key = (id(stored), name, block_of(scope.region))
        if key not in self._kept:
            self._kept[key] = Value(name, stored.tensor, scope.region, stored=stored)
            self.stored.append(self._kept[key])
        scope[name] = self._kept[key]

    def agree(self, left: Dim, right: Dim) -> bool:
        """Whether two sizes are known, or already required, to be the same."""
        required = self.facts.conditions
        if Condition(left, "=", right) in required or Condition(right, "=", left) in required:
            return True
        return proves_equal(left, right)

    def checkpoint(self, index: str) -> Callable[[], None]:
        """A function that forgets the nodes visited from now on, and what they ask of `index`."""
        steps, notes, named = len(self.steps), len(self.notes), len(self.facts.data_sizes)

        def undo() -> None:
            forgotten = set(self.steps[steps:])
            for value in {value for step in forgotten for value in step.inputs if value}:
                value.consumers = [step for step in value.consumers if step not in forgotten]
            del self.steps[steps:], self.notes[notes:]
            self._outcomes.clear()
            for condition in [c for c in self.facts.conditions if index in c.symbols]:
                del self.facts.conditions[condition]
            while len(self.facts.data_sizes) > named:
                self.facts.data_sizes.popitem()

        return undo

    @contextmanager
    def tolerating(self, *, aside: bool) -> Iterator[list[SizeError]]:
        """Collect size errors instead of raising them. What is assumed `aside` is forgotten."""
        before = self._tolerated, self._outcomes
        self._tolerated, self._outcomes = [], {} if aside else self._outcomes
        try:
            with Facts().in_force() if aside else nullcontext():
                yield self._tolerated
        finally:
            self._tolerated, self._outcomes = before

    def visit(self, node: Node, scope: Scope) -> Step:
        try:
            inputs = [scope[name] if name else None for name in node.inputs]
            step = Step(node, find_rule(node), inputs, scope.region)
            self._apply(step, scope)
        except SymcountError as error:
            placed = error.at(f"{node.name} ({node.op})")
            if self._tolerated is None or not isinstance(placed, SizeError):
                raise placed from error.__cause__
            self._tolerated.append(placed)
        made = step.outcome.outputs if step.outcome else ()
        for position in range(len(step.outputs), len(node.outputs)):
            tensor = made[position] if position < len(made) else None
            step.outputs.append(Value(node.outputs[position], tensor, step.region, step))
        for value in step.outputs:
            self.name_elements(value)
        for given in inputs:
            if given is not None:
                given.consumers.append(step)
        scope.update(zip(node.outputs, step.outputs, strict=False))
        self.steps.append(step)
        return step

    def _apply(self, step: Step, scope: Scope) -> None:
        node = step.node
        self.facts.place = node.name
        try:
            if step.rule is None and (control := CONTROL_FLOW.get((node.domain, node.op))):
                step.outputs = control(self, step, scope)
                return
            if node.attrs:
                self._take_stock(step, scope)
            if step.rule is None:
                step.problem = "no rule for this operator"
            elif all(value is None or value.tensor is not None for value in step.inputs):
                step.outcome = self.outcome(step)
            else:
                step.outcome = recovered(step, self.notes)
        except UndeterminedError as reason:
            step.outcome = resized_by_data(step)
            step.problem = "" if step.outcome else str(reason)
        except (ValueError, ArithmeticError, *BUGS) as error:
            shapes = ", ".join(show_shape(t.shape) if t else "none" for t in step.tensors)
            raise SizeError(
                f"the inputs ({shapes}) or attributes are not valid for this operator; "
                "check the input sizes, or export the model again. If ONNX Runtime runs it, "
                f"report this as a bug in symcount ({type(error).__name__} in the rule)"
            ) from error

    def _take_stock(self, step: Step, scope: Scope) -> None:
        """Enter what a node stores in its attributes, and in graphs that it runs in its own way."""
        for graph in subgraphs(step.node):
            region = Region(scope.region, step.node, 0)
            unknown = [Value(name, None, region, step) for name in graph.inputs]
            with self.tolerating(aside=True):
                self.walk_nested(graph, unknown, scope, region)
        if step.rule is not None and step.rule.held:
            step.held = list(held_values(step, step.rule))
            self.stored += (value for _, value in step.held)

    def outcome(self, step: Step) -> Outcome:
        assert step.rule is not None
        node, tensors = step.node, step.tensors
        if node.op == "Gather":
            require_rows(step)
        key = (node.op, node.domain, node.opset, len(node.outputs), *node.attrs.items(), *tensors)
        own = (key, *step.inputs)  # a size from data is the same only for the very same data
        try:
            outcome = self._outcomes.get(key) or self._outcomes.get(own)
        except TypeError:  # an attribute is a graph
            return step.rule.apply(node, tensors)
        if outcome is None:
            data_sizes = len(self.facts.data_sizes)
            outcome = step.rule.apply(node, tensors)
            for size in outcome.outputs[0].shape if outcome.outputs else ():
                check_magnitude(size)
            self._outcomes[key if data_sizes == len(self.facts.data_sizes) else own] = outcome
        return outcome

    def name_elements(self, value: Value) -> None:
        """Give symbols to a few integers that come from data, in case they become sizes."""
        tensor = value.tensor
        if tensor is None or tensor.value is not None or tensor.rank > 1:
            return
        count, is_input = tensor.size, value.producer is None
        may_matter = tensor.dtype in ("int64", "int32") or (is_input and tensor.dtype == "bool")
        is_few = isinstance(count, int) and count <= _MOST_NAMED_ELEMENTS
        if may_matter and is_few and tensor.items is None and value.name:
            assert isinstance(count, int)
            meaning = f"a value in {value.name}"
            name = value.name.removesuffix("_output_0")
            name += "_value" if _USUAL_SYMBOL.fullmatch(name) else ""
            elements = tuple(data_size(name, meaning) for _ in range(count))
            value.tensor = Tensor(tensor.shape, tensor.dtype, elements)


def trace(graph: Graph, values: Mapping[str, Dim] | None = None) -> Trace:
    """Interpret a graph. `values` binds the sizes that depend on data."""
    facts = Facts(values)
    try:
        return Interpreter(facts).trace(graph)
    except SizeError:
        # An open axis is taken not to broadcast or be squeezed away, but it may have to be 1.
        for name in sorted(facts.disputed - facts.data_sizes.keys()):
            as_one = Facts(values)
            as_one.place = facts.place
            as_one.assume(Condition(symbol(name), "=", 1))
            with suppress(SizeError):
                return Interpreter(as_one).trace(graph)
        raise
