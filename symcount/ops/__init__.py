"""One rule for each operator: its output shapes, its cost, and what its stored inputs are for."""

from symcount.ops import (  # noqa: F401  (importing a family registers its rules)
    attention,
    classical,
    convolution,
    creation,
    elementwise,
    indexing,
    microsoft,
    normalization,
    observed,
    products,
    quantization,
    recurrent,
    reductions,
    resampling,
    sampling,
    selection,
    sequences,
    signals,
    slicing,
    training,
    vendor_quantizers,
    views,
)
from symcount.ops.registry import (
    Outcome,
    Result,
    Rule,
    UndeterminedError,
    find_rule,
    registered,
    rule,
)

__all__ = ["Outcome", "Result", "Rule", "UndeterminedError", "find_rule", "registered", "rule"]
