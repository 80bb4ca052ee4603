"""Which stored tensors are parameters, decided by how the graph uses them.

A tensor that does not depend on the inputs is traced back to the stored tensors behind it at the
node where it first meets the data. That node's rule says what it is there. At a plain Add or Mul
no rule can, and the shapes and neighbours decide.
"""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from symcount.dims import Dim
from symcount.infer.queries import is_product
from symcount.infer.trace import Step, Trace, Value
from symcount.ops.quantization import QUANTIZATION
from symcount.structure import patterns
from symcount.structure.heuristics import learned_scalar, why_not_learned
from symcount.structure.patterns import product_before

__all__ = ["PARAMETER_ROLES", "Origin", "Roles", "Use", "product_before"]

PARAMETER_ROLES = ("weight", "bias")
_LOOKUPS = ("Gather", "GatherND")


class Origin(IntEnum):
    """The most that a tensor depends on."""

    FIXED = 0  # stored tensors and shapes
    INDICES = 1  # integer inputs: positions and masks
    INPUT = 2  # float inputs, before any learned layer
    LEARNED = 3


class Use(NamedTuple):
    role: str
    step: Step | None = None  # the layer that owns it
    unpacked: Dim | None = None  # how many weights it holds, if that is not its size

    @property
    def is_parameter(self) -> bool:
        return self.role in PARAMETER_ROLES


class Roles:
    """`uses` has every stored value that the graph reads; `origins` has every value."""

    def __init__(self, trace: Trace, producer: str = "") -> None:
        self.uses: dict[Value, Use] = {}
        self.origins: dict[Value, Origin] = dict.fromkeys(trace.stored, Origin.FIXED)
        self._from_pytorch = producer.startswith("pytorch")
        self._claimed: dict[tuple[Value, str], bool] = {}
        for value in trace.inputs.values():
            self.origins[value] = Origin.INPUT if patterns.is_real(value) else Origin.INDICES
        for step in trace.steps:
            self._visit(step)
        for value in trace.outputs.values():
            if self.origin(value) == Origin.FIXED:
                self._claim(value, Use("constant"))
        for value in trace.stored:
            if value.consumers and value not in self.uses:
                self.uses[value] = Use(_declared_role(value) or "constant", value.consumers[0])

    def origin(self, value: Value) -> Origin:
        if value not in self.origins:  # it crosses the border of a nested graph
            unknown = Origin.FIXED if _numbers_runs(value) else Origin.LEARNED
            self.origins[value] = max(map(self.origin, value.sources), default=unknown)
        return self.origins[value]

    def _visit(self, step: Step) -> None:
        given = _elements_read(step)
        meets = max((self.origin(value) for _, value in given), default=Origin.FIXED)
        if step.rule is None:
            meets = Origin.LEARNED
        elif step.node.op.startswith("Random"):
            meets = Origin.INPUT
        elif step.rule.kind == "shape":
            meets = Origin.FIXED
        learned = [self._record(v, Use("", step, _unpacked(step, name))) for name, v in step.held]
        for slot, value in given if meets != Origin.FIXED else ():
            if self.origin(value) == Origin.FIXED:
                use = Use(_role(step, slot, value, meets), step, _unpacked(step, slot))
                learned.append(self._claim(value, use))
        for value in step.outputs:
            if value.producer is step and not value.sources:
                self.origins[value] = Origin.LEARNED if any(learned) else meets

    def _claim(self, value: Value, use: Use) -> bool:
        """Give a role to the stored tensors behind a value. True if one is a parameter."""
        key = (value, use.role)
        if key not in self._claimed:
            found, seen, pending = False, {key}, [(value, use)]
            while pending:
                current, its_use = pending.pop()
                if current.stored is not None:
                    found |= self._record(current, its_use)
                for source, passed in _behind(current, its_use):
                    if (source, passed.role) in self._claimed:
                        found |= self._claimed[source, passed.role]
                    elif (source, passed.role) not in seen:
                        seen.add((source, passed.role))
                        pending.append((source, passed))
            self._claimed[key] = found
        return self._claimed[key]

    def _record(self, value: Value, use: Use) -> bool:
        role = _declared_role(value)
        if role is None and use.step is not None and use.is_parameter:
            role = why_not_learned(value, use.step, from_pytorch=self._from_pytorch)
        elif role is None and use.step is not None and use.role == "constant":
            role = learned_scalar(value, use.step)
        use = use._replace(role=role or use.role)
        known = self.uses.get(value)
        if known is None or (use.is_parameter and not known.is_parameter):
            self.uses[value] = use
        return use.is_parameter


def _elements_read(step: Step) -> list[tuple[int, Value]]:
    """The inputs with their positions, less one that gives only its type."""
    inputs = step.inputs[:1] if step.node.op == "CastLike" else step.inputs
    return [(slot, value) for slot, value in enumerate(inputs) if value is not None]


def _declared_role(value: Value) -> str | None:
    return value.stored.role if value.stored else None


def _numbers_runs(value: Value) -> bool:
    node = value.producer.node if value.producer else None
    return bool(node and node.op == "Loop" and value.name in list(node.attrs["body"].inputs)[:2])


def _unpacked(step: Step, place: int | str) -> Dim | None:
    return step.outcome.unpacked.get(place) if step.outcome else None


def _role(step: Step, slot: int, value: Value, meets: Origin) -> str:
    """What a fixed tensor is at the node where it meets the data."""
    if step.rule is None:
        return "read by an unknown operator" if step.problem else "constant"
    role = step.rule.roles.get(slot)
    if role == "attention bias":
        return "bias" if patterns.is_real(value) and patterns.differs_by_head(value) else "mask"
    if role == "bias" and patterns.is_placeholder_bias(step, value):
        return "constant"
    if role not in PARAMETER_ROLES:
        return role or _role_in_arithmetic(step, slot, value, meets)
    if step.node.op in _LOOKUPS and not patterns.is_table(value):
        return "index"
    if step.node.op in _LOOKUPS and meets == Origin.LEARNED and patterns.picks_anchors(step, value):
        return "constant"
    is_outer_product = step.node.op == "MatMul" and step.outcome and step.outcome.summed == 1
    return "position table" if is_outer_product and meets == Origin.INDICES else role


def _role_in_arithmetic(step: Step, slot: int, value: Value, meets: Origin) -> str:
    op, tensor, varying = patterns.plain_op(step), value.tensor, patterns.varying_axes(value)
    if patterns.shifts_integer_product(step):
        return "bias"
    if not patterns.is_real(value) and op == step.node.op:
        return "mask" if tensor and tensor.dtype == "bool" else "constant"
    if patterns.rescales_integers(step):
        return QUANTIZATION
    if not varying:
        is_bias = op == "Add" and tensor and tensor.rank and patterns.follows_one_column(step)
        return "bias" if is_bias else "constant"
    if meets == Origin.INDICES:
        return "position table"
    is_shared = varying > 1 and not patterns.differs_by_head(value)
    if is_shared and patterns.reaches_softmax(step) and patterns.takes_scores(step):
        return "mask"
    if op == "Mul" and varying > 1 and patterns.is_half_of_a_rotation(step, value):
        return "position table"
    if op == "Sub" and slot == 1:
        return "statistic" if meets == Origin.INPUT or patterns.is_then_rescaled(step) else "bias"
    if (op == "Div" and slot == 1) or (meets == Origin.INPUT and patterns.scales_centred(step)):
        return "statistic"
    if op == "Div" and varying == 1:  # a bias, brought to the scale of an integer product
        return "bias"
    if op in ("Add", "Sum"):
        return "bias" if varying == 1 or product_before(step) else "weight"
    return "weight" if op in ("Mul", "Concat", "Where", "Sub") else "constant"


def _behind(value: Value, use: Use) -> Iterator[tuple[Value, Use]]:
    """The values that a fixed one is made from, each with what that makes it."""
    for source in value.sources:
        yield source, use._replace(unpacked=None)
    producer = value.producer
    if producer and producer.rule and producer.rule.kind != "shape":
        for slot, given in _elements_read(producer):
            is_same = given.tensor and value.tensor and given.tensor.size == value.tensor.size
            unpacked = _unpacked(producer, slot) or (use.unpacked if is_same else None)
            yield given, _passed_back(producer, slot, given, use)._replace(unpacked=unpacked)


def _passed_back(producer: Step, slot: int, source: Value, use: Use) -> Use:
    """The use of one input of a node that works on stored tensors alone."""
    assert producer.rule is not None
    own, owner = producer.rule.roles.get(slot), use.step
    if producer.node.op in ("Sin", "Cos"):
        return Use("position table", owner)
    if not use.is_parameter:
        return Use(own, owner) if own == QUANTIZATION else use
    if producer.node.op == "BatchNormalization" and slot > 0:  # it standardizes a weight
        return Use("constant", owner)
    if (
        producer.node.op == "Where"
        and owner
        and owner.node.op == "Add"
        and patterns.fills(producer)
    ):
        return Use("mask", owner)
    if producer.node.op == "Gather" and patterns.takes_coordinate(producer):
        return Use("constant", owner)
    if patterns.dequantizes_by_hand(producer, source):
        return Use(QUANTIZATION, owner)
    if patterns.is_folded_statistic(producer, slot):
        return Use("statistic", owner)
    if own in PARAMETER_ROLES:
        is_slice = producer.node.op in _LOOKUPS and owner and is_product(owner)
        return use if is_slice else Use(own, producer)
    if own is not None:
        return Use(own, owner)
    result = producer.outputs[0].tensor
    is_scalar = source.tensor and source.tensor.size == 1
    if is_scalar and not (result and result.size == 1):
        return Use("constant", owner)
    return use
