"""What a stored tensor is to its model."""

from enum import StrEnum


class Role(StrEnum):
    """A weight or a bias is a parameter. Any other role is the reason that a tensor is none."""

    WEIGHT = "weight"
    BIAS = "bias"
    STATISTIC = "statistic"
    POSITION_TABLE = "position table"
    QUANTIZATION = "scale or zero point"
    MASK = "mask"
    ATTENTION_BIAS = "attention bias"  # of a rule's input; it becomes a bias or a mask
    CONSTANT = "constant"
    INDEX = "index"
    INITIAL_STATE = "initial state"
    BUFFER = "buffer"  # the source says that it is not learned, and its use says no more
    UNKNOWN = "read by an unknown operator"
    UNUSED = "unused"
    EXCLUDED = "excluded by request"
    NOT_IN_FILE = "part of an operator's definition"


PARAMETER_ROLES = (Role.WEIGHT, Role.BIAS)
