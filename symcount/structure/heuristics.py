"""What a stored tensor's own type, name or first elements tell, against the place where it is."""

import re
from itertools import pairwise
from math import isinf

from symcount.infer.trace import Step, Value
from symcount.structure import patterns

_NAMED_AS_LEARNED = re.compile(r"weight|bias|gamma|beta|scale", re.IGNORECASE)
# What frameworks call a parameter, for a scalar, which no shape tells from a constant.
_NAMED_AS_PARAMETER = re.compile(
    r"\.(weight|bias|gamma|beta|alpha|scale|[wb]_\d+)$|logit_(scale|bias)$"
)
_NAMED_AS_STATISTIC = re.compile(r"(running|moving)_(mean|var|variance)(:0)?$")
_NAMED_AS_MASK = re.compile(r"\b(weight|bias)_mask$")  # by `torch.nn.utils.prune`
_PYTORCH_CONSTANT = re.compile(r"/Constant(_\d+)?_output_0$")
_NEVER_LEARNED = ("int64", "bool", "string")


def why_not_learned(value: Value, owner: Step, *, from_pytorch: bool) -> str:
    """The reason that a tensor in a parameter's place is none, or ""."""
    if _NAMED_AS_STATISTIC.search(value.name):
        return "statistic"
    if value.tensor and value.tensor.dtype in _NEVER_LEARNED:
        return "constant"
    if _is_mask(value, owner):
        return "mask"
    sample = value.stored.sample if value.stored and patterns.is_real(value) else ()
    if not sample or _NAMED_AS_LEARNED.search(value.name):
        return ""
    if sample[:4] == (0, 1, 0, 1):  # sin 0 and cos 0, interleaved
        return "position table"
    if set(sample) in ({0}, {1}):
        # PyTorch hands ones and zeros to a norm that has no scale or shift of its own.
        from_pytorch |= bool(_PYTORCH_CONSTANT.search(value.name))  # a quantizer signs anew
        return "constant" if from_pytorch and owner.node.op.endswith("Normalization") else ""
    return "constant" if patterns.is_arithmetic(owner) and _is_regular(sample) else ""


def _is_mask(value: Value, owner: Step) -> bool:
    """Zeros and ones that prune a weight, are cast for arithmetic, or start a lower triangle."""
    sample = value.stored.sample if value.stored else ()
    if _NAMED_AS_MASK.search(value.name):
        return True
    if set(sample) != {0, 1} or _NAMED_AS_LEARNED.search(value.name):
        return False
    consumers = {consumer.node.op for consumer in value.consumers}
    if not patterns.is_real(value):
        return consumers == {"Cast"} and patterns.is_arithmetic(owner)
    return consumers == {"Mul"} or (consumers == {"Slice"} and not any(sample[1:]))


def _is_regular(sample: tuple[float, ...]) -> bool:
    """Halves and whole numbers, or a ramp: anchors, strides, masks, ALiBi. Training gives none."""
    steps = {b - a for a, b in pairwise(sample)}
    varies = len(set(sample)) > 1
    is_ramp = len(sample) >= 8 and len(steps) == 1 and varies
    are_round = all(isinf(element) or 2 * element % 1 == 0 for element in sample)
    return is_ramp or (are_round and (varies or abs(sample[0]) > 1))


def learned_scalar(value: Value, owner: Step) -> str:
    """The role of a scalar that is a parameter by its name, or ""."""
    if patterns.varying_axes(value) or not patterns.is_real(value):
        return ""
    role = "bias" if owner.node.op == "Add" else "weight"
    return role if _NAMED_AS_PARAMETER.search(value.name) else ""
