"""Which stored tensors are parameters, decided by how the graph uses them.

A tensor that does not depend on the inputs is traced back to the stored tensors behind it at the
node where it first meets the data. That node's rule says what it is there. At a plain Add or Mul
no rule can, and the shapes and neighbours decide.
"""

import re
from enum import IntEnum
from typing import NamedTuple

from symcount.analysis.trace import Step, Trace, Value
from symcount.graph.dtypes import BITS, is_float, is_integer

PARAMETER_ROLES = ("weight", "bias")
_LOOKAHEAD = 8  # nodes between a mask and its Softmax
_NAMED_AS_LEARNED = re.compile(r"weight|bias|gamma|beta|scale", re.IGNORECASE)


class Origin(IntEnum):
    """The most that a tensor depends on."""

    FIXED = 0  # stored tensors and shapes
    INDICES = 1  # integer inputs: positions and masks
    INPUT = 2  # float inputs, before any learned layer
    LEARNED = 3


class Use(NamedTuple):
    role: str
    step: Step | None = None  # the layer that owns it


class Roles:
    """`uses` has every stored value that the graph reads; `origins` has every value."""

    def __init__(self, trace: Trace, producer: str = "") -> None:
        self.uses: dict[Value, Use] = {}
        self.origins: dict[Value, Origin] = dict.fromkeys(trace.stored, Origin.FIXED)
        self._from_pytorch = producer.startswith("pytorch")
        self._claimed: dict[tuple[Value, str], bool] = {}
        self._settled: set[Value] = set()
        for value in trace.inputs.values():
            is_real = value.tensor is None or is_float(value.tensor.dtype)
            self.origins[value] = Origin.INPUT if is_real else Origin.INDICES
        for step in trace.steps:
            self._visit(step)
        for value in trace.outputs.values():
            if self.origin(value) == Origin.FIXED:
                self._claim(value, "constant", None)
        for value in trace.stored:
            if value.readers and value not in self.uses:
                self.uses[value] = Use(_declared_role(value) or "constant", value.readers[0])

    def origin(self, value: Value) -> Origin:
        return self.origins.get(value, Origin.LEARNED)  # what a body is handed

    def _visit(self, step: Step) -> None:
        given = [(slot, value) for slot, value in enumerate(step.inputs) if value is not None]
        origin = max((self.origin(value) for _, value in given), default=Origin.FIXED)
        if step.rule is None:
            origin = Origin.LEARNED
        elif step.rule.kind == "shape":
            origin = Origin.FIXED
        if origin != Origin.FIXED:
            meets = origin
            for slot, value in given:
                if self.origin(value) == Origin.FIXED:
                    role = self._role(step, slot, value, meets)
                    if self._claim(value, role, step):
                        origin = Origin.LEARNED
        for value in step.outputs:
            if value.maker is step:
                self.origins[value] = origin

    def _role(self, step: Step, slot: int, value: Value, meets: Origin) -> str:
        if step.rule is None:
            return "read by an unknown operator" if step.problem else "constant"
        role = step.rule.roles.get(slot)
        if role == "attention bias":
            return "bias" if _is_real(value) and _differs_by_head(value) else "mask"
        if role in PARAMETER_ROLES:
            if step.node.op == "Gather" and not _is_table(value):
                return "index"
            is_outer_product = (
                step.node.op == "MatMul" and step.outcome and step.outcome.summed == 1
            )
            return "position table" if is_outer_product and meets == Origin.INDICES else role
        return role or self._role_in_arithmetic(step, slot, value, meets)

    def _role_in_arithmetic(self, step: Step, slot: int, value: Value, meets: Origin) -> str:
        op, tensor = step.node.op, value.tensor
        if not _is_real(value):
            return "mask" if tensor and tensor.dtype == "bool" else "constant"
        varying = sum(size != 1 for size in tensor.shape) if tensor else 1
        if not varying:
            is_bias = op == "Add" and tensor and tensor.rank and _follows_one_column(step)
            return "bias" if is_bias else "constant"
        if meets == Origin.INDICES:
            return "position table"
        if varying > 1 and not _differs_by_head(value) and _reaches_softmax(step):
            return "mask"
        if op == "Mul" and varying > 1 and _is_half_of_a_rotation(step, value):
            return "position table"
        if op in ("Sub", "Div") and slot == 1:
            return "statistic"
        if op in ("Add", "Sum"):
            return "bias" if varying == 1 or product_before(step) else "weight"
        return "weight" if op in ("Mul", "Concat", "Where", "Sub") else "constant"

    def _claim(self, value: Value, role: str, owner: Step | None) -> bool:
        """Give a role to the stored tensors behind a value. True if one is a parameter."""
        if (value, role) in self._claimed:
            return self._claimed[value, role]
        found, seen, pending = False, {value}, [(value, role, owner)]
        while pending:
            current, its_role, its_owner = pending.pop()
            if current.stored is not None:
                found |= self._record(current, its_role, its_owner)
            elif (maker := current.maker) and maker.rule and maker.rule.kind != "shape":
                for slot, source in enumerate(maker.inputs):
                    if source is not None and source not in seen:
                        seen.add(source)
                        pending.append((source, *_passed_back(maker, slot, its_role, its_owner)))
        self._claimed[value, role] = found
        return found

    def _record(self, value: Value, role: str, owner: Step | None) -> bool:
        role = (
            _declared_role(value)
            or (role in PARAMETER_ROLES and self._filler(value, owner))
            or role
        )
        known = self.uses.get(value)
        if known is None or (role in PARAMETER_ROLES and known.role not in PARAMETER_ROLES):
            self.uses[value] = Use(role, owner)
        return role in PARAMETER_ROLES

    def _filler(self, value: Value, owner: Step | None) -> str:
        """Why a tensor in a parameter's place is none, if its first elements give it away."""
        sample = value.stored.sample if value.stored else ()
        if not sample or owner is None or _NAMED_AS_LEARNED.search(value.name):
            return ""
        if sample[:4] == (0, 1, 0, 1):  # sin 0 and cos 0, interleaved
            return "position table"
        # PyTorch hands ones and zeros to a norm that has no scale or shift of its own.
        is_norm = owner.node.op.endswith("Normalization")
        return "constant" if is_norm and self._from_pytorch and set(sample) in ({0}, {1}) else ""


def _declared_role(value: Value) -> str | None:
    return value.stored.role if value.stored else None


def _passed_back(maker: Step, slot: int, role: str, owner: Step | None) -> tuple[str, Step | None]:
    """The role and owner for one input of a node that works on stored tensors alone."""
    assert maker.rule is not None
    source, own = maker.inputs[slot], maker.rule.roles.get(slot)
    if maker.node.op in ("Sin", "Cos"):
        return "position table", owner
    if role not in PARAMETER_ROLES:
        return role, owner
    if own is not None:
        is_slice = maker.node.op == "Gather" and owner and owner.outcome and owner.outcome.macs != 0
        if own in PARAMETER_ROLES:
            return (role, owner) if is_slice else (own, maker)
        return own, owner
    is_scalar = source and source.tensor and source.tensor.size == 1
    result = maker.outputs[0].tensor
    if maker.rule.kind == "elementwise" and is_scalar and result and result.size != 1:
        return "constant", owner
    return role, owner


def _is_real(value: Value) -> bool:
    return value.tensor is None or is_float(value.tensor.dtype)


def _is_table(value: Value) -> bool:
    """Whether a Gather from this is an embedding: of floats, or of quantized rows."""
    tensor = value.tensor
    if tensor is None or _is_real(value):
        return not _gathers_rotations(value)
    return is_integer(tensor.dtype) and BITS[tensor.dtype] <= 8 and tensor.rank > 1


def _differs_by_head(value: Value) -> bool:
    return value.tensor is not None and value.tensor.rank > 2 and value.tensor.shape[-3] != 1


def _next_steps(step: Step) -> list[Step]:
    return [reader for value in step.outputs for reader in value.readers]


def _reaches_softmax(step: Step) -> bool:
    front = [step]
    for _ in range(_LOOKAHEAD):
        front = list({after: None for current in front for after in _next_steps(current)})
        if any(after.node.op == "Softmax" for after in front):
            return True
        front = [s for s in front if s.rule and s.rule.kind in ("view", "elementwise")]
    return False


def _is_half_of_a_rotation(product: Step, table: Value) -> bool:
    """Whether this is one product of x·cos ± x'·sin, whose two tables have one shape."""
    shape = table.tensor and table.tensor.shape
    for joint in _next_steps(product):
        twins = [value.maker for value in joint.inputs if value and value.maker is not product]
        if joint.node.op in ("Add", "Sub") and twins and (twin := twins[0]):
            others = [value for value in twin.inputs if value and value is not table]
            if twin.node.op == "Mul" and any(v.tensor and v.tensor.shape == shape for v in others):
                return True
    return False


def _gathers_rotations(table: Value) -> bool:
    """Whether the rows looked up here are cosines or sines for a rotary embedding."""
    value = table
    for _ in range(_LOOKAHEAD):
        reader = value.readers[0] if value.readers else None
        if reader is None or reader.rule is None:
            return False
        if reader.rule.kind != "view":
            is_rotation = reader.node.op == "Mul" and _is_half_of_a_rotation(reader, value)
            return is_rotation and value.tensor is not None and value.tensor.rank > 3
        value = reader.outputs[0]
    return False


def product_before(step: Step) -> Step | None:
    """The contraction whose result this node takes, through views."""
    for value in step.inputs:
        maker = value and value.maker
        for _ in range(_LOOKAHEAD):
            if not (maker and maker.rule and maker.rule.kind == "view" and maker.inputs[0]):
                break
            maker = maker.inputs[0].maker
        if maker and maker.outcome and maker.outcome.macs != 0:
            return maker
    return None


def _follows_one_column(step: Step) -> bool:
    """Whether an Add gives its bias to a layer with a single output."""
    product, result = product_before(step), step.outputs[0].tensor
    if (
        product is None
        or result is None
        or (product.node.op in ("Conv", "Gemm") and product.inputs[2:])
    ):
        return False
    return result.shape[1:2] == (1,) if product.node.op == "Conv" else result.shape[-1:] == (1,)
