"""A loss law fitted to runs.

Given the two exponents the law is linear in its other three constants, so only the exponents are
searched, on ever finer grids. Relative errors are weighed by Huber's loss, against stray runs.
"""

from collections.abc import Sequence

import numpy as np

from symcount.errors import SymcountError
from symcount.planning.integer_arrays import Floats
from symcount.planning.results import LossLaw
from symcount.planning.training_runs import Run

_FEWEST_RUNS = 6
_LOWEST, _HIGHEST = 0.02, 1.5  # of an exponent
_HUBER = 0.005
_GRID = 15


def _require_spread(runs: Floats) -> None:
    if len(runs) < _FEWEST_RUNS:
        raise SymcountError(f"five constants need at least {_FEWEST_RUNS} runs, not {len(runs)}")
    for name, values in zip(("model sizes", "token counts"), runs.T, strict=False):
        if len(np.unique(values)) < 3:
            raise SymcountError(f"a fit needs at least three different {name}; add runs")
    if abs(np.corrcoef(np.log(runs[:, :2].T))[0, 1]) > 0.999:
        raise SymcountError(
            "tokens rise in step with parameters in these runs, so the fit cannot tell their "
            "effects apart; add runs with more or fewer tokens for their size"
        )


def _linear_fit(runs: Floats, alpha: float, beta: float) -> tuple[float, Floats, Floats]:
    """The Huber loss, the three constants and the relative errors."""
    params, tokens, losses = runs.T
    terms = np.stack([np.ones(len(runs)), params**-alpha, tokens**-beta], axis=1) / losses[:, None]
    weights = np.ones(len(runs))
    for _ in range(6):
        constants = np.linalg.lstsq(terms * weights[:, None], weights, rcond=None)[0]
        errors = abs(terms @ constants - 1)
        weights = np.sqrt(_HUBER / np.maximum(errors, _HUBER))
    huber = np.where(errors < _HUBER, errors**2 / 2, _HUBER * (errors - _HUBER / 2)).sum()
    return float(huber) if (constants >= 0).all() else np.inf, constants, errors


def fit_loss(runs: Sequence[Run]) -> LossLaw:
    table = np.array(runs, float).reshape(-1, 3)
    _require_spread(table)
    typical = np.exp(np.log(table[:, :2]).mean(axis=0))
    table[:, :2] /= typical
    best, reach = np.full(2, (_LOWEST + _HIGHEST) / 2), (_HIGHEST - _LOWEST) / 2
    while reach > 1e-6:
        lines = [np.linspace(at - reach, at + reach, _GRID).clip(_LOWEST, _HIGHEST) for at in best]
        pairs = [(alpha, beta) for alpha in lines[0] for beta in lines[1]]
        best = np.array(min(pairs, key=lambda pair: _linear_fit(table, *pair)[0]))
        reach /= 3
    alpha, beta = map(float, best)
    huber, (floor, a, b), errors = _linear_fit(table, alpha, beta)
    at_an_end = min(best) < _LOWEST + 1e-4 or max(best) > _HIGHEST - 1e-4
    if not np.isfinite(huber) or at_an_end or min(a, b) < 1e-9:
        raise SymcountError(
            "the loss of these runs does not fall as a power of both parameters and tokens; "
            "check the columns, or add runs over a wider range"
        )
    a, b = a * typical[0] ** alpha, b * typical[1] ** beta
    source = f"a fit to {len(table)} runs, with a median error of {np.median(errors):.2%}"
    return LossLaw(float(floor), float(a), float(b), alpha, beta, source)
