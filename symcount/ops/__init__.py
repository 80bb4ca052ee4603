"""One rule for each operator: its output shapes, its cost, and what its stored inputs are for.

The families that are not imported here are in `registry.RARE_FAMILIES`.
"""

from symcount.ops import (  # noqa: F401  (importing a family registers its rules)
    attention,
    convolution,
    creation,
    elementwise,
    indexing,
    normalization,
    observed,
    products,
    quantization,
    reductions,
    resampling,
    slicing,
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
