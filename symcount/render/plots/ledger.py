"""The network from top to bottom: each layer's output, parameters and MACs."""

import math
from collections.abc import Sequence

from matplotlib.axes import Axes

from symcount.dims import prod
from symcount.errors import SymcountError
from symcount.ledger.ledger import Ledger
from symcount.ledger.rows import Row, typical
from symcount.render import text
from symcount.render.cells import Cells
from symcount.render.plots.picture import BLUE, FAINT, GREY, RED, TITLES, Picture, drawing, short

_ROW = 0.17  # inches
_MOST_ROWS = 64
_LONGEST_NAME = 40


def _fitting(rows: Sequence[Row]) -> tuple[Sequence[Row], str]:
    """The rows, or the dearest of them in their order, and a sentence about the rest."""
    if len(rows) <= _MOST_ROWS:
        return rows, ""
    kept: set[int] = set()
    for metric in ("macs", "params"):
        ranked = sorted(range(len(rows)), key=lambda n: -typical(getattr(rows[n].cost, metric)))
        kept.update(ranked[: _MOST_ROWS // 2])
    return [rows[n] for n in sorted(kept)], f"The {len(kept)} dearest of {len(rows):,} rows. "


def _network(axes: Axes, cells: Cells, rows: Sequence[Row]) -> None:
    """A box for each output, wider as it holds more elements."""
    sizes = [math.log2(max(typical(prod(row.shape or ())), 1)) for row in rows]
    low, high = min(sizes), max(sizes)
    widths = [0.62 + 0.38 * (size - low) / (high - low or 1) for size in sizes]
    axes.plot([0, 0], [0, len(rows) - 1], color=GREY, linewidth=0.8, zorder=0)
    lefts = [-width / 2 for width in widths]
    axes.barh(range(len(rows)), widths, 0.74, lefts, color="#eef2f6", edgecolor=GREY, linewidth=0.4)
    for position, row in enumerate(rows):
        shape = text.shortened(cells.output(row), 24)
        axes.text(0, position, shape, ha="center", va="center_baseline", fontsize=6.5)
    outer = len(text.shared_module([row.name for row in rows]))
    names = (text.shortened(text.printable(row.name[outer:]), _LONGEST_NAME) for row in rows)
    labels = [f"{name} {cells.times(row)}".strip() for name, row in zip(names, rows, strict=True)]
    axes.set_yticks(range(len(rows)), labels, fontsize=7)
    axes.set(title="Output", xlim=(-0.52, 0.52), ylim=(len(rows) - 0.4, -0.6))


def _bars(axes: Axes, cells: Cells, rows: Sequence[Row], metric: str) -> None:
    amounts = [float(typical(getattr(row.cost, metric))) for row in rows]
    most = max(amounts)
    bottleneck = amounts.index(most)
    colours = [RED if position == bottleneck else BLUE for position in range(len(rows))]
    axes.barh(range(len(rows)), amounts, 0.7, color=colours)
    for position, (amount, row) in enumerate(zip(amounts, rows, strict=True)):
        if amount and position != bottleneck:
            axes.text(amount, position, f" {short(amount)}", va="center_baseline", fontsize=6.5)
        elif amount:
            label = f" {short(amount)}, {cells.share(row, metric)}"
            axes.text(amount, position, label, va="center_baseline", fontsize=6.5, color=RED)
    total = short(typical(getattr(cells.ledger.totals, metric)))
    bound = "≥ " if cells.ledger.uncounted else ""
    axes.set_title(f"{TITLES[metric]}: {bound}{total}", loc="left")
    axes.set_xlim(0, 1.75 * most or 1)
    axes.axvline(0, color=FAINT, linewidth=0.8)


def draw(ledger: Ledger, rows: Sequence[Row], footnote: str) -> Picture:
    if not rows:
        raise SymcountError("no layer has parameters or MACs, so there is nothing to draw")
    rows, cut = _fitting(rows)
    cells = Cells(ledger, rows)
    repeats = " A row marked × sums its repeats." if any(row.times != 1 for row in rows) else ""
    footnote = f"{cut}Orange marks the bottleneck.{repeats} {footnote}"
    title = text.short_title(ledger.network.name)
    with drawing(0.95 + _ROW * len(rows), title, footnote) as picture:
        network, *costs = picture.subplots(1, 3, sharey=True, width_ratios=[0.95, 1, 1])
        _network(network, cells, rows)
        for axes, metric in zip(costs, TITLES, strict=True):
            _bars(axes, cells, rows, metric)
        for axes in (network, *costs):
            axes.spines[:].set_visible(False)
            axes.set_xticks([])
            axes.tick_params(length=0)
    return picture
