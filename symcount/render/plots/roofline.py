"""Each layer's speed against its arithmetic intensity, under a machine's two limits."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes

from symcount.dims import Dim
from symcount.errors import SymcountError
from symcount.ledger.ledger import Ledger
from symcount.ledger.rows import node_title, typical
from symcount.metrics.registry import Meter
from symcount.planning.devices import Device
from symcount.render import text
from symcount.render.plots.picture import COLOURS, GREY, MARKERS, Canvas, label, set_ticks, short
from symcount.render.views import common
from symcount.runtime.results import Profile

_NAMED = 3  # of the slowest layers
_LARGEST_MARK = 140  # square points


class Roof(NamedTuple):
    title: str
    flops: float  # in a second
    bandwidth: float


class Dot(NamedTuple):
    name: str
    op: str
    flops: int
    moved: int
    seconds: float

    @property
    def place(self) -> tuple[float, float]:
        return self.flops / self.moved, self.flops / self.seconds


def roof_of(device: Device, meter: Meter) -> Roof:
    """For the type that was asked for, or else the one that most stored bytes have."""
    stored = meter.ledger.bytes_with("float32")  # a config is timed in float32
    own = max(stored, key=lambda dtype: typical(stored[dtype]), default="float32")
    dtype = meter.flow.setup.dtype or own
    peak = device.peak_flops(dtype)
    if not peak or not device.bandwidth:
        raise SymcountError(f"the speed of {device.title} in {dtype} is unknown; try another")
    return Roof(f"{device.title}, {dtype}", peak, device.bandwidth)


def measured(profile: Profile) -> list[Dot]:
    return [
        Dot(layer.name, layer.ops[0], 2 * layer.macs, layer.moved, layer.seconds)
        for layer in profile.layers
        if layer.macs is not None and layer.moved and layer.seconds
    ]


def at_best(meter: Meter, roof: Roof) -> list[Dot]:
    """Every layer as fast as the roof lets it be."""
    moved: dict[object, Dim] = {}
    for share in meter.shares("bytes_moved"):
        step = share.layer and share.layer.step
        moved[step] = moved.get(step, 0) + share.size
    macs = {layer.step: size for layer, size in meter.shares(meter.as_computed("macs")) if layer}
    dots = []
    for layer in meter.ledger.layers:
        flops, size, node = 2 * macs.get(layer.step, 0), moved.get(layer.step), layer.step.node
        if isinstance(flops, int) and isinstance(size, int):
            seconds = max(flops / roof.flops, size / roof.bandwidth)
            dots.append(Dot(node_title(node), node.op, flops, size, seconds))
    return dots


def _best_reached(dots: Sequence[Dot]) -> Roof:
    flops = max(dot.flops / dot.seconds for dot in dots)
    return Roof("the best of any layer", flops, max(d.moved / d.seconds for d in dots))


def _scatter(axes: Axes, dots: Sequence[Dot]) -> None:
    slowest = sorted(dots, key=lambda dot: -dot.seconds)
    for number, op in enumerate(dict.fromkeys(dot.op for dot in slowest)):
        own = [dot for dot in slowest if dot.op == op]
        across, up = zip(*(dot.place for dot in own), strict=True)
        areas = [8 + _LARGEST_MARK * dot.seconds / slowest[0].seconds for dot in own]
        colour, marker = COLOURS[number % len(COLOURS)], MARKERS[number % len(MARKERS)]
        axes.scatter(
            across, up, areas, colour, marker=marker, alpha=0.6, edgecolors="white", zorder=3
        )
        axes.plot([], [], marker, color=colour, label=label(op, 18))
    for rank, dot in enumerate(slowest[:_NAMED], 1):
        offset = (9 * (rank - 2), -17)  # apart, since the dots may coincide
        line = {"arrowstyle": "-", "color": GREY, "linewidth": 0.4, "shrinkA": 0, "shrinkB": 0}
        axes.annotate(
            str(rank), dot.place, offset, textcoords="offset points", ha="center", arrowprops=line
        )


def draw(canvas: Canvas, ledger: Ledger, dots: Sequence[Dot], roof: Roof | None, how: str) -> None:
    working = sorted((dot for dot in dots if dot.flops), key=lambda dot: -dot.seconds)
    if not working:
        raise SymcountError("no layer has MACs and a known size, so there is no roofline to draw")
    roof = roof or _best_reached(dots)
    ridge = roof.flops / roof.bandwidth
    intensities = [ridge, ridge / 8, *(dot.place[0] for dot in working)]
    left, right = min(intensities) / 2.5, max(intensities) * 3
    lowest = min(left * roof.bandwidth, *(dot.place[1] / 2 for dot in working))
    slowest = (
        f"{n}: {d.name}, {text.duration(d.seconds)}" for n, d in enumerate(working[:_NAMED], 1)
    )
    caption = [
        f"The layers of {common.title_of(ledger)} under the roof of {roof.title}:",
        f"{short(roof.flops, 'flops')}FLOP/s and {short(roof.bandwidth, 'flops')}B/s.",
        f"Areas show time. The slowest layers are {'; '.join(slowest)}.",
        how,
    ]
    with canvas.panels(caption, 2.5) as (axes,):
        heights = [left * roof.bandwidth, roof.flops, roof.flops]
        axes.plot([left, ridge, right], heights, color="black", linewidth=1.2)
        _scatter(axes, working)
        axes.set(xscale="log", yscale="log", xlim=(left, right), ylim=(lowest, 2 * roof.flops))
        axes.set(xlabel="Arithmetic intensity (FLOPs per byte)", ylabel="FLOPs per second")
        set_ticks(axes.xaxis, "{:g}".format)
        set_ticks(axes.yaxis, lambda amount: short(amount, "flops"))
        axes.grid()
        axes.legend(loc="lower right")
