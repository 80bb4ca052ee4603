"""How the totals grow: log-log curves, and iso-cost contours over two sizes."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FixedLocator, FuncFormatter, NullFormatter, NullLocator

from symcount.dims import from_number
from symcount.errors import SymcountError
from symcount.planning.parameter_space import Direction, ParameterSpace
from symcount.render import text
from symcount.render.plots.footnotes import at_sizes
from symcount.render.plots.picture import (
    COLOURS,
    GREY,
    RED,
    TITLES,
    Picture,
    drawing,
    round_levels,
    short,
)

_FACTORS = (0.25, 0.5, 1, 2, 4, 8)
_FACTOR_LABELS = ("¼×", "½×", "1×", "2×", "4×", "8×")
_STYLES = ("-", "--", "-.", ":")
_CLEARANCE = 0.1  # decades around the model's own line that hold no other
_POINTS = 21
_LONGEST_NAME = 10
_NUDGE = 1 + 1 / 128


def _named(direction: Direction) -> str:
    names = [text.shortened(name, _LONGEST_NAME) for name in direction.names]
    listed = ", ".join(names) if len(names) <= 4 else f"{names[0]} … {names[-1]}"
    return listed if direction.role in ("fixed", "data") else f"{direction.role} {listed}"


def _title(space: ParameterSpace, subject: str) -> str:
    bound = " (lower limits)" if space.formulas.ledger.uncounted else ""
    return f"{text.short_title(space.formulas.ledger.network.name)}: {subject}{bound}"


def _footnote(space: ParameterSpace) -> str:
    symbols = space.formulas.symbols.items()
    sized = {name: s._replace(value=from_number(space.values[name])) for name, s in symbols}
    return at_sizes(sized, space.assumed)


def _ticks(axis: Axis, places: Sequence[float], labels: Sequence[str]) -> None:
    axis.set_ticks(places, labels)
    axis.set_minor_locator(NullLocator())


def _factors(space: ParameterSpace, direction: Direction, most: float) -> np.ndarray:
    return np.geomspace(max(_FACTORS[0], space.least_factor(direction)), most, _POINTS)


def _curves(
    axes: Axes, space: ParameterSpace, directions: Sequence[Direction], metric: str
) -> None:
    here = space.scaled({})[metric]
    for number, direction in enumerate(directions if here > 0 else ()):
        factors = _factors(space, direction, _FACTORS[-1])
        amounts = [space.scaled({direction: factor})[metric] for factor in factors]
        if len(set(amounts)) > 1:
            above, below = (space.scaled({direction: f})[metric] for f in (_NUDGE, 2 - _NUDGE))
            slope = math.log(above / below) / math.log(_NUDGE / (2 - _NUDGE))
            style, colour = _STYLES[number % len(_STYLES)], COLOURS[number % len(COLOURS)]
            label = f"{_named(direction)}: slope {slope:.2f}"
            axes.plot(factors, amounts, style, color=colour, label=label)
    if axes.lines:
        axes.legend(loc="upper left", fontsize=7)
    else:
        axes.text(0.5, 0.75, "does not change", transform=axes.transAxes, ha="center", color=GREY)
    axes.plot([1], [here or 1], "o", color="black", markersize=4, visible=here > 0)
    axes.annotate(short(here), (1, here or 1), (5, -10), textcoords="offset points")
    axes.set(xscale="log", yscale="log", xlim=(_FACTORS[0], _FACTORS[-1]), title=TITLES[metric])
    axes.set_xlabel("size, as a multiple of this model's")
    _ticks(axes.xaxis, _FACTORS, _FACTOR_LABELS)
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(FixedLocator(round_levels(low, high)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda amount, _: short(amount)))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid()


def scaling(space: ParameterSpace, names: Sequence[str]) -> Picture:
    directions = space.directions(names)
    if not directions:
        raise SymcountError("no width, depth, resolution or sequence is free to grow")
    footnote = (
        f"Each curve grows one size, without rounding; slopes are at the dot. {_footnote(space)}"
    )
    with drawing(3.2, _title(space, "scaling"), footnote) as picture:
        for axes, metric in zip(picture.subplots(1, 2), TITLES, strict=True):
            _curves(axes, space, directions, metric)
    return picture


def _label_axis(axis: Axis, space: ParameterSpace, direction: Direction) -> None:
    """In the symbols' own values where one number tells them, else as multiples."""
    values = [space.values[name] for name in direction.names]
    is_sum = direction.role == "depth" and len(values) > 1
    if is_sum or len(set(values)) == 1:
        own = float(sum(values) if is_sum else values[0])
        shown = (float(f"{own * f:.3g}") if own < 2 else round(own * f) for f in _FACTORS[:-1])
        amounts = [amount for amount in shown if own * _FACTORS[0] <= amount]
        _ticks(axis, [n / own for n in amounts], [f"{n:,.10g}" for n in amounts])
    else:
        _ticks(axis, _FACTORS[:-1], _FACTOR_LABELS[:-1])
    axis.set_label_text(_named(direction) + (", summed" if is_sum else ""))


def contours(space: ParameterSpace, names: Sequence[str]) -> Picture:
    directions = space.directions(names)
    if len(directions) < 2 or len(names) > 2 or set(directions[0].names) & set(directions[1].names):
        raise SymcountError("contours need two sizes that can grow apart, such as width and depth")
    across, up = directions[:2]
    if not all(space.values[name] for name in (*across.names, *up.names)):
        raise SymcountError("a size of 0 cannot be scaled; raise it with --set")
    xs, ys = (_factors(space, direction, _FACTORS[-2]) for direction in (across, up))
    grid = [[space.scaled({across: x, up: y}) for x in xs] for y in ys]
    footnote = f"Without rounding. The orange line is this model's cost. {_footnote(space)}"
    with drawing(3.5, _title(space, "models of equal cost"), footnote) as picture:
        for axes, metric in zip(picture.subplots(1, 2, sharey=True), TITLES, strict=True):
            amounts = np.array([[point[metric] for point in row] for row in grid])
            axes.set(xscale="log", yscale="log", title=TITLES[metric])
            _levels(axes, xs, ys, amounts, space.scaled({})[metric])
            _label_axis(axes.xaxis, space, across)
            _label_axis(axes.yaxis, space, up)
            axes.set(xlim=xs[[0, -1]], ylim=ys[[0, -1]])
            axes.label_outer()
    return picture


def _levels(axes: Axes, xs: np.ndarray, ys: np.ndarray, amounts: np.ndarray, here: float) -> None:
    logs = np.ma.log10(np.ma.masked_invalid(amounts))
    if not logs.count() or logs.min() == logs.max() or not here > 0:
        axes.text(0.5, 0.5, "does not change", transform=axes.transAxes, ha="center", color=GREY)
        return
    low, high = logs.min(), logs.max()
    levels = np.log10(round_levels(10**low, 10**high))
    levels = levels[abs(levels - math.log10(here)) > _CLEARANCE]
    axes.contourf(xs, ys, logs, sorted({low, *levels, high}), cmap="Blues", alpha=0.45)
    if levels.size:
        lines = axes.contour(xs, ys, logs, levels, colors=GREY, linewidths=0.6)
        axes.clabel(lines, fmt=lambda level: short(10**level), fontsize=7, colors="black")
    axes.contour(xs, ys, logs, [math.log10(here)], colors=RED, linewidths=1.4)
    axes.plot([1], [1], "o", color=RED, markersize=5, clip_on=False)
    axes.set_title(f"{axes.get_title()}: {short(here)} at the dot")
