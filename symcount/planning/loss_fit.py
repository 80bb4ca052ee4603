"""A loss law fitted to runs, with bootstrap intervals.

Given its two exponents the law is linear in the other three constants, so a grid of exponents
gives starting points. Levenberg-Marquardt then minimizes Huber's loss of the relative errors,
which a stray run moves little. All fits of a kind, as the bootstrap's, advance as one array.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from symcount.errors import SymcountError
from symcount.planning.integer_arrays import Floats
from symcount.planning.results import Intervals, LossFit, LossLaw, Runs

_CONSTANTS = 5  # a fit's row: log E, log A, log B, alpha, beta
_LOWEST, _HIGHEST = 0.02, 1.5  # of an exponent
_HUBER = 0.005
_DIVERGED = 0.25  # a loss this much above the law, and ten times the median error
_GRID = 16
_STARTS = 4
_RESAMPLES = 400
_MOST_DRAWN = 250  # runs in a resample, and in the search for a start
_NOT_A_POWER = (
    "the loss of these runs does not fall as a power of both parameters and tokens; "
    "check the columns, or add runs over a wider range"
)


def _require_spread(runs: Floats, diverged: int) -> None:
    if len(runs) <= _CONSTANTS:
        skipped = f"; {diverged} more have no finite loss, or diverged" if diverged else ""
        raise SymcountError(
            f"five constants need at least {_CONSTANTS + 1} runs, not {len(runs)}{skipped}"
        )
    for name, values in zip(("model sizes", "token counts"), runs.T, strict=False):
        if len(set(values.tolist())) < 3:
            raise SymcountError(f"a fit needs at least three different {name}; add runs")
    if abs(np.corrcoef(np.log(runs[:, :2].T))[0, 1]) > 0.999:
        raise SymcountError(
            "tokens grow together with parameters in these runs, so the fit cannot tell their "
            "effects apart; add runs with more or fewer tokens for their size"
        )


def _huber(errors: Floats) -> Floats:
    inner = np.minimum(abs(errors), _HUBER)
    return np.asarray((inner * (abs(errors) - inner / 2)).sum(axis=-1))


def _terms(fits: Floats, x: Floats, y: Floats) -> Floats:
    """By fit, term and run. `x` and `y` are the logarithms of parameters and tokens."""
    floor, a, b, alpha, beta = fits.T[:, :, None]
    logs: Floats = np.stack(np.broadcast_arrays(floor, a - alpha * x, b - beta * y), axis=1)
    return np.exp(logs)


def _step(slopes: Floats, errors: Floats, wanted: Floats, damping: Floats | float) -> Floats:
    """Least squares for each fit, with the weights that make it Huber's."""
    weighted = slopes * (_HUBER / np.maximum(abs(errors), _HUBER))[:, None]
    normal = weighted @ slopes.mT
    scale = np.trace(normal, axis1=1, axis2=2) * damping
    normal += scale[:, None, None] * np.eye(slopes.shape[1])
    return np.asarray(np.linalg.solve(normal, weighted @ wanted[:, :, None])[:, :, 0], float)


def _starts(x: Floats, y: Floats, losses: Floats) -> Floats:
    line = np.geomspace(_LOWEST, _HIGHEST, _GRID)
    fits = np.array([(0, 0, 0, alpha, beta) for alpha in line for beta in line])
    terms = _terms(fits, x, y) / losses
    errors = np.zeros((len(fits), len(losses)))
    for _ in range(6):
        constants = _step(terms, errors, np.ones_like(errors), 1e-14)
        errors = (constants[:, :, None] * terms).sum(axis=1) - 1
    falls = (constants[:, 1:] > 0).all(axis=1)
    if not falls.any():
        raise SymcountError(_NOT_A_POWER)
    fits[:, :3] = np.log(np.maximum(constants, losses.min() / 100))
    errors = _terms(fits, x, y).sum(axis=1) / losses - 1
    return fits[falls][np.argsort(_huber(errors[falls]))[:_STARTS]]


def _refined(fits: Floats, x: Floats, y: Floats, losses: Floats, steps: int) -> Floats:
    """Each fit moved to its least loss. The runs are the same for all, or a row for each."""
    damping, losses = np.full(len(fits), 1e-6), losses[..., None, :]
    terms = _terms(fits, x, y) / losses
    for _ in range(steps):
        errors = terms.sum(axis=1) - 1
        by_exponent = np.stack([-x * terms[:, 1], -y * terms[:, 2]], axis=1)
        step = _step(np.concatenate([terms, by_exponent], axis=1), errors, -errors, damping)
        moved = fits + step / np.maximum(abs(step).max(axis=1, keepdims=True), 1)
        moved[:, 3:] = moved[:, 3:].clip(_LOWEST, _HIGHEST)
        tried = _terms(moved, x, y) / losses
        is_better = _huber(tried.sum(axis=1) - 1) < _huber(errors)
        fits = np.where(is_better[:, None], moved, fits)
        terms[is_better] = tried[is_better]
        damping = np.maximum(damping * np.where(is_better, 0.1, 10), 1e-14)
        if abs(step).max() < 1e-8:
            break
    return fits


def _resampled(fit: Floats, x: Floats, y: Floats, errors: Floats) -> Floats:
    """Fits to the law's own losses, with errors drawn from those of the runs."""
    random, count = np.random.default_rng(0), len(errors)
    drawn = min(count, _MOST_DRAWN)
    if drawn < count:
        x, y = np.stack([x, y])[:, random.integers(count, size=(_RESAMPLES, drawn))]
    # The fit makes five errors about 0, and few runs leave the size of the noise uncertain.
    free = np.sort(abs(errors))[_CONSTANTS:]
    scales = np.sqrt(len(free) / random.chisquare(len(free), (_RESAMPLES, 1)))
    noise = random.choice(np.concatenate([free, -free]), (_RESAMPLES, drawn))
    fits = np.tile(fit, (_RESAMPLES, 1))
    losses = _terms(fits, x, y).sum(axis=1) * np.exp((scales * noise).clip(-3, 3))
    # A fit to m of n runs strays √(n/m) times as far as one to all.
    return np.asarray(fit + (_refined(fits, x, y, losses, 30) - fit) * np.sqrt(drawn / count))


def intervals(resampled: Sequence[Any], *names: str) -> Intervals:
    """The middle 95% of these fields of the bootstrap's results."""
    values = [[getattr(one, name) for one in resampled] for name in names]
    low, high = np.sort(values)[:, [len(resampled) // 40, -1 - len(resampled) // 40]].T.tolist()
    return dict(zip(names, zip(low, high, strict=True), strict=True))


def fit_loss(runs: Runs, *, may_skip: bool = True) -> LossFit:
    table = np.array(list(runs.finished.values()), float).reshape(-1, 3)
    _require_spread(table, len(runs.diverged))
    centre = np.log(table[:, :2]).mean(axis=0)
    x, y = (np.log(table[:, :2]) - centre).T
    losses = table[:, 2]
    some = np.random.default_rng(0).permutation(len(table))[:_MOST_DRAWN]
    fits = _refined(_starts(x[some], y[some], losses[some]), x[some], y[some], losses[some], 100)
    best = fits[[np.argmin(_huber(_terms(fits, x, y).sum(axis=1) / losses - 1))]]
    best = _refined(best, x, y, losses, 100)
    (terms,) = _terms(best, x, y) / losses
    is_at_an_end = best[0, 3:].min() < _LOWEST + 1e-4 or best[0, 3:].max() > _HIGHEST - 1e-4
    if is_at_an_end or terms[1:].max(axis=1).min() < 1e-4:
        raise SymcountError(_NOT_A_POWER)
    errors = np.log(terms.sum(axis=0))
    median = np.sort(abs(errors))[len(errors) // 2]
    is_stray = -errors > max(np.log1p(_DIVERGED), 10 * median)
    if may_skip and is_stray.any() and len(table) - is_stray.sum() > _CONSTANTS:
        pairs = list(zip(runs.finished.items(), is_stray, strict=True))
        strays = [f"{name}, with a loss of {run.loss:g}" for (name, run), stray in pairs if stray]
        kept = dict(item for item, stray in pairs if not stray)
        return fit_loss(Runs(kept, [*runs.diverged, *strays]), may_skip=False)
    source = f"a fit to {len(table):,} runs, with a median error of {median:.2%}"
    fits = np.concatenate([best, _resampled(best[0], x, y, errors)])
    fits[:, 1:3] += fits[:, 3:] * centre
    fits[:, :3] = np.exp(fits[:, :3])
    law, *resampled = (LossLaw._make((*row, source)) for row in fits.tolist())
    return LossFit(law, runs, resampled, intervals(resampled, *LossLaw._fields[:_CONSTANTS]))
