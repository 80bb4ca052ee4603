"""The abstract interpreter. It applies each node's rule, and identical nodes share the result."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib import import_module

from symcount.dims import Condition, Dim, Facts, symbol
from symcount.dims.expr import check_magnitude
from symcount.errors import SizeError, SymcountError
from symcount.graph import Graph, Node, Stored, show_shape, subgraphs
from symcount.infer.fallback import from_neighbours, resized_by_data
from symcount.infer.position_limits import require_rows
from symcount.infer.repeats import repeat
from symcount.infer.state import Scope as Scope
from symcount.infer.state import State
from symcount.infer.trace import Region, Step, Trace, Value, block_of, held_values
from symcount.ops import Outcome, UndeterminedError, find_rule
from symcount.ops.traits import Lookup

# A rule raises these on a node that its operator does not allow, and also where it has a bug.
BUGS = (TypeError, LookupError, AttributeError)

_Handler = Callable[[State, Step, Scope], list[Value]]


def _imported_late(module: str, name: str) -> _Handler:
    """Few models have branches or loops, and their modules would slow every start."""
    return lambda *args: getattr(import_module(f"symcount.infer.{module}"), name)(*args)


CONTROL_FLOW: Mapping[tuple[str, str], _Handler] = {
    ("symcount", "Repeat"): repeat,
    ("", "If"): _imported_late("branches", "if_"),
    ("", "Loop"): _imported_late("loops", "loop"),
    ("", "Scan"): _imported_late("scans", "scan"),
    ("", "SequenceMap"): _imported_late("scans", "sequence_map"),
}


class Interpreter(State):
    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self.stored: list[Value] = []
        self._kept: dict[tuple[int, str, Region | None], Value] = {}

    def trace(self, graph: Graph) -> Trace:
        with self.facts.in_force():
            inputs = [Value(name, tensor, None) for name, tensor in graph.inputs.items()]
            for value in inputs:
                self.name_elements(value)
            outputs = self.interpret(graph, inputs, Scope(None, None))
        return Trace(
            self.steps,
            dict(zip(graph.inputs, inputs, strict=True)),
            dict(zip(graph.outputs, outputs, strict=True)),
            self.stored,
            self.facts,
            self.notes,
            frozenset(self.deciding),
        )

    def interpret(self, graph: Graph, inputs: Sequence[Value], scope: Scope) -> list[Value]:
        scope.update(zip(graph.inputs, inputs, strict=True))
        for name, stored in graph.stored.items():
            self.store(name, stored, scope)
        for node in graph.nodes:
            self.visit(node, scope)
        return [scope[name] for name in graph.outputs]

    def store(self, name: str, stored: Stored, scope: Scope) -> None:
        """A body that is interpreted again still stores its tensors once."""
        key = (id(stored), name, block_of(scope.region))
        if key not in self._kept:
            self._kept[key] = Value(name, stored.tensor, scope.region, stored=stored)
            self.stored.append(self._kept[key])
        scope[name] = self._kept[key]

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
                self._list_attributes(step, scope)
            if step.rule is None:
                step.problem = "no rule for this operator"
            elif all(value is None or value.tensor is not None for value in step.inputs):
                step.outcome = self.outcome(step)
            else:
                step.outcome = from_neighbours(step, self.notes)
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

    def _list_attributes(self, step: Step, scope: Scope) -> None:
        """Record what a node stores in its attributes, and in graphs that its rule runs."""
        for graph in subgraphs(step.node):
            region = Region(scope.region, step.node, 0)
            unknown = [Value(name, None, region, step) for name in graph.inputs]
            with self.tolerating(aside=True):
                self.interpret_nested(graph, unknown, scope, region)
        if step.rule is not None and step.rule.held:
            step.held = list(held_values(step, step.rule))
            self.stored += (value for _, value in step.held)

    def outcome(self, step: Step) -> Outcome:
        assert step.rule is not None
        node, tensors = step.node, step.tensors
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
        if isinstance(outcome.trait, Lookup):
            require_rows(step, outcome.trait)
        return outcome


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
