"""Whether two arrays agree, at a tolerance that suits the models' data types."""

from typing import Any

import numpy as np

from symcount.graph import show_shape
from symcount.graph.dtypes import is_float
from symcount.runtime.build.weights import Array
from symcount.runtime.verify.trial import Trial
from symcount.structure.parameters import PARAMETER_ROLES

# The error allowed, as a share of an element's size plus the tensor's root mean square.
TOLERANCES = {"float64": 1e-8, "float32": 1e-4, "float16": 2e-2, "bfloat16": 1e-1}
QUANTIZED_TOLERANCE = 0.25
_HUGE = 1e30  # stands for minus infinity in a mask


def tolerance_for(*trials: Trial) -> float:
    """By the coarsest type that the models store their weights in or compute with."""
    dtypes = set()
    for trial in trials:
        learned = (v for v, use in trial.ledger.uses.items() if use.role in PARAMETER_ROLES)
        dtypes |= {value.tensor.dtype for value in (*learned, *trial.activations) if value.tensor}
    return max((TOLERANCES.get(d, QUANTIZED_TOLERANCE) for d in dtypes), default=0.0)


def is_real(array: Any) -> bool:
    return isinstance(array, np.ndarray) and is_float(array.dtype.name)


def errors_of(actual: Array, wanted: Array) -> Array:
    """Each element's error, on the scale that the tolerances use."""
    if not is_real(actual):
        return np.where(actual == wanted, 0.0, np.inf)
    actual, wanted = actual.astype(np.float64), wanted.astype(np.float64)
    ordinary = wanted[np.abs(wanted) < _HUGE]
    typical = np.sqrt(np.mean(ordinary**2)) if ordinary.any() else 1.0
    with np.errstate(invalid="ignore"):
        errors = np.abs(actual - wanted) / (np.abs(wanted) + typical)
    same = (actual == wanted) | (np.isnan(actual) & np.isnan(wanted))
    return np.where(same, 0.0, np.where(np.isnan(errors), np.inf, errors))


def difference(actual: Array, wanted: Array, tolerance: float) -> str:
    """How two arrays differ, or "" if they agree."""
    if actual.shape != wanted.shape:
        return f"is {show_shape(actual.shape)} instead of {show_shape(wanted.shape)}"
    errors = errors_of(actual, wanted)
    if not (wrong := int((errors > tolerance).sum())):
        return ""
    worst = np.unravel_index(errors.argmax(), errors.shape)
    return (
        f"differs in {wrong:,} of {errors.size:,} elements at a tolerance of {tolerance:g}, "
        f"most at {list(map(int, worst))}: {actual[worst]!s} instead of {wanted[worst]!s}"
    )
