"""The one walk over a graph. It applies each node's rule, and identical nodes share the result."""

from collections.abc import Hashable, Mapping, Sequence

from symcount.analysis.control import CONTROL_FLOW
from symcount.analysis.trace import Region, Step, Trace, Value
from symcount.dims import Dim, Facts, data_size
from symcount.errors import SymcountError
from symcount.graph import Graph, Node, Stored, Tensor, show_shape
from symcount.graph.dtypes import is_integer
from symcount.ops import Outcome, UndeterminedError, find_rule

_MOST_NAMED_ELEMENTS = 8
# What a rule raises on inputs or attributes that its operator does not allow.
_MALFORMED = (TypeError, ValueError, LookupError, AttributeError, ArithmeticError)


class Scope(dict[str, Value]):
    """The names of one graph, in front of those of the graphs around it."""

    def __init__(self, outer: "Scope | None", region: Region | None) -> None:
        self.outer = outer
        self.region = region

    def __missing__(self, name: str) -> Value:
        if self.outer is None:
            raise SymcountError(f"nothing makes the tensor {name!r}; export the model again")
        return self.outer[name]


class Walker:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.steps: list[Step] = []
        self.stored: list[Value] = []
        self._outcomes: dict[Hashable, Outcome] = {}

    def trace(self, graph: Graph) -> Trace:
        with self.facts.in_force():
            inputs = [Value(name, tensor, None) for name, tensor in graph.inputs.items()]
            for value in inputs:
                self._name_elements(value)
            outputs = self.walk(graph, inputs, Scope(None, None))
        return Trace(
            self.steps,
            dict(zip(graph.inputs, inputs, strict=True)),
            dict(zip(graph.outputs, outputs, strict=True)),
            self.stored,
            self.facts,
        )

    def walk_nested(
        self, graph: Graph, inputs: Sequence[Value], outer: Scope, region: Region
    ) -> list[Value]:
        return self.walk(graph, inputs, Scope(outer, region))

    def walk(self, graph: Graph, inputs: Sequence[Value], scope: Scope) -> list[Value]:
        scope.update(zip(graph.inputs, inputs, strict=True))
        for name, stored in graph.stored.items():
            self.store(name, stored, scope)
        for node in graph.nodes:
            self.visit(node, scope)
        return [scope[name] for name in graph.outputs]

    def store(self, name: str, stored: Stored, scope: Scope) -> None:
        scope[name] = Value(name, stored.tensor, scope.region, stored=stored)
        self.stored.append(scope[name])

    def visit(self, node: Node, scope: Scope) -> Step:
        self.facts.place = node.name
        control = CONTROL_FLOW.get((node.domain, node.op))
        try:
            inputs = [scope[name] if name else None for name in node.inputs]
            step = Step(node, find_rule(node), inputs, scope.region)
            if control and not step.rule:
                step.outputs = control(self, step, scope)
            else:
                self._apply(step)
        except SymcountError as error:
            raise error.at(f"{node.name} ({node.op})") from None
        except _MALFORMED as error:
            shapes = ", ".join(show_shape(t.shape) if t else "none" for t in step.tensors)
            raise SymcountError(
                f"{node.name} ({node.op}): the inputs ({shapes}) or attributes are not valid "
                "for this operator; check the input sizes, or export the model again"
            ) from error
        for value in inputs:
            if value is not None:
                value.readers.append(step)
        scope.update(zip(node.outputs, step.outputs, strict=False))
        self.steps.append(step)
        return step

    def _apply(self, step: Step) -> None:
        if step.rule is None:
            step.problem = "no rule for this operator"
        elif all(value is None or value.tensor is not None for value in step.inputs):
            try:
                step.outcome = self.outcome(step)
            except UndeterminedError as reason:
                step.problem = str(reason)
        made = step.outcome.outputs if step.outcome else ()
        for position, name in enumerate(step.node.outputs):
            value = Value(name, made[position] if position < len(made) else None, step.region, step)
            self._name_elements(value)
            step.outputs.append(value)

    def outcome(self, step: Step) -> Outcome:
        assert step.rule is not None
        node, tensors = step.node, step.tensors
        key = (node.op, node.domain, node.opset, len(node.outputs), *node.attrs.items(), *tensors)
        outcome = self._outcomes.get(key)
        if outcome is None:
            data_sizes = len(self.facts.data_sizes)
            outcome = step.rule.apply(node, tensors)
            if data_sizes == len(self.facts.data_sizes):  # each such size is a new one
                self._outcomes[key] = outcome
        return outcome

    def _name_elements(self, value: Value) -> None:
        """Give symbols to a few integers that come from data, in case they become sizes."""
        tensor = value.tensor
        if tensor is None or tensor.value is not None or tensor.rank > 1:
            return
        count = tensor.size
        if is_integer(tensor.dtype) and isinstance(count, int) and count <= _MOST_NAMED_ELEMENTS:
            meaning = f"a value in {value.name}"
            elements = tuple(data_size(value.name, meaning, None) for _ in range(count))
            value.tensor = Tensor(tensor.shape, tensor.dtype, elements)


def trace(graph: Graph, values: Mapping[str, Dim] | None = None) -> Trace:
    """Walk a graph. `values` binds the sizes that depend on data."""
    return Walker(Facts(values)).trace(graph)
