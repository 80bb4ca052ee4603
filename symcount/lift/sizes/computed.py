"""Folded constants that the file computes from a shape, computed again from the lifted shape."""

from collections.abc import Mapping
from typing import TypeVar

from symcount.dims import Condition, Dim, Expr, Facts, ratio, substitute, symbol
from symcount.dims.expr import Call, atoms_of, content, terms_of
from symcount.errors import SizeError
from symcount.graph import Scalar, Shape, Tensor
from symcount.infer.state import Scope
from symcount.infer.trace import Step, Value
from symcount.lift.sizes.unknowns import SizeKind, Solver
from symcount.ops import UndeterminedError
from symcount.ops.common.scalars import as_dim

_Number = TypeVar("_Number", bound=Scalar)


class _Unbinding(Facts):
    """Accepts every equality and binds nothing, as the export has shown that these nodes run."""

    def equal(self, left: Dim, right: Dim, what: str) -> Dim:
        return right if isinstance(left, int) else left

    def divide(self, dividend: Dim, divisor: Dim, what: str) -> Dim:
        return ratio(dividend, divisor)


class Recomputer:
    def __init__(self, solver: Solver, folded_steps: Mapping[str, Step]) -> None:
        self.solver = solver
        self._facts = _Unbinding()
        self._steps = folded_steps
        self._tensors: dict[Value, Tensor | None] = {}

    @property
    def conditions(self) -> list[Condition]:
        """What the arithmetic had to assume about the input's size, such as a sign."""
        solver = self.solver
        return [
            condition
            for condition in self._facts.conditions
            if condition.holds(solver.numbers)
            and self._follows_input(condition.left - condition.right)
        ]

    def _follows_input(self, size: Dim) -> bool:
        return {self.solver.kinds[name] for name in self.solver.free(size)} == {SizeKind.INPUT}

    def _chosen(self, old: _Number, new: Scalar) -> _Number | Dim:
        """The expression, if it depends on static input axes and on no other unknown."""
        solver = self.solver
        if not isinstance(new, Expr) or solver.exported(new) != as_dim(old):
            return old
        return solver.resolve(new) if self._follows_input(new) else old

    def target(self, given: Shape, rewritten: Shape) -> Shape:
        """A target shape as rewritten, but with any size that the file computes in another way."""
        differs = [self._differs(*pair) for pair in zip(given, rewritten, strict=False)]
        if not any(differs):
            return rewritten
        sizes = zip(given, rewritten, differs, strict=True)
        return tuple(own if is_own or own in (0, -1) else new for own, new, is_own in sizes)

    def _differs(self, computed: Dim, rewritten: Dim) -> bool:
        """At multiples of the exported input, where roundings are exact, or by a limit."""
        solver = self.solver
        if not self._follows_input(computed) or solver.resolve(computed - rewritten) == 0:
            return False
        if any(isinstance(a, Call) and a.function != "floor" for a in atoms_of(computed)):
            return True
        gap = solver.resolve(computed - rewritten)
        numbers = {name: solver.numbers[name] for name in solver.free(gap)}
        # An exporter drops a batch of 1 from its arithmetic, so that stays 1.
        axes = [name for name, n in numbers.items() if n > 1 and self._follows_input(symbol(name))]
        stretched = {name: n * symbol(name) if name in axes else n for name, n in numbers.items()}
        is_multiple = len(terms_of(computed)) == 1 and content(computed) != 1  # as of the heads
        return substitute(gap, stretched) != 0 and not (rewritten == 1 and is_multiple)

    def tensor(self, name: str, scope: Scope) -> Tensor | None:
        """A folded constant, with the sizes and elements that follow the input as expressions."""
        if name not in self._steps or not self.solver.has_input_axes():
            return None
        value = next(value for value in self._steps[name].outputs if value.name == name)
        old, new = value.tensor, self._evaluate(value, scope)
        if old is None or new is None or old.rank != new.rank:
            return None

        elements = old.value
        if elements and new.value and len(elements) == len(new.value):
            elements = tuple(map(self._chosen, elements, new.value))
        result = old._replace(shape=tuple(map(self._chosen, old.shape, new.shape)), value=elements)
        return None if result == old else result

    def _evaluate(self, wanted: Value, scope: Scope) -> Tensor | None:
        known, pending = self._tensors, [wanted]
        while pending:
            value = pending[-1]
            step = self._steps.get(value.name)
            if value in known:
                pending.pop()
            elif step is None:
                known[value] = self._source(value, scope)
            elif missing := [v for v in step.inputs if v is not None and v not in known]:
                pending += missing
            else:
                known.update(zip(step.outputs, self._apply(step), strict=False))
                known.setdefault(value, value.tensor)
        return known[wanted]

    def _source(self, value: Value, scope: Scope) -> Tensor | None:
        """A tensor as lifted so far. One in a block that was rolled away is as it was exported."""
        graph: Scope | None = scope
        while graph is not None and value.name not in graph:
            graph = graph.outer
        lifted = graph[value.name].tensor if graph is not None else None
        if lifted is None or (value.tensor and value.tensor.value is not None):
            return value.tensor
        return lifted._replace(shape=tuple(map(self.solver.resolve, lifted.shape)))

    def _apply(self, step: Step) -> tuple[Tensor, ...]:
        inputs = [self._tensors[value] if value else None for value in step.inputs]
        if step.rule is None or inputs == step.tensors:
            return ()
        try:
            with self._facts.in_force():
                return step.rule.apply(step.node, inputs).outputs
        except (UndeterminedError, SizeError):
            return ()
