"""What takes the memory, and how the sum compares with a device."""

from symcount.errors import SymcountError
from symcount.planning.results import Memory
from symcount.render import text
from symcount.render.plots.picture import COLOURS, GREY, RED, Picture, drawing

_UNITS = ((2**40, "TiB"), (2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (1, "bytes"))


def _label(part: str) -> str:
    return part.replace("kv_", "KV ").replace("_", " ")


def draw(memory: Memory, footnote: str) -> Picture:
    """Each part starts where the one above it ends, so that the last one ends at the total."""
    sizes = {part: size for part, size in memory.bytes.items() if isinstance(size, int)}
    if len(sizes) < len(memory.bytes):
        raise SymcountError("the memory depends on a size that is open; give it with --set")
    total = sizes.pop("total")
    parts = {part: size for part, size in sizes.items() if size}
    reach = max(total, memory.device.memory if memory.device else 0, 1)
    unit, unit_name = next(pair for pair in _UNITS if pair[0] <= reach)
    work = "training" if memory.training else "inference"
    bound = " (a lower limit)" if memory.ledger.uncounted else ""
    title = f"{text.short_title(memory.ledger.network.name)}: memory for {work}{bound}"
    hatched = "Hatched parts are estimates. " if memory.estimated & parts.keys() else ""
    with drawing(1.5 + 0.26 * len(parts), title, hatched + footnote) as picture:
        axes, start = picture.subplots(), 0
        for row, (part, size) in enumerate(parts.items()):
            hatch = "////" if part in memory.estimated else ""
            style = {
                "color": COLOURS[row % (len(COLOURS) - 1)],
                "edgecolor": "white",
                "linewidth": 0,
            }
            axes.barh(row, size / unit, 0.66, start / unit, hatch=hatch, **style)  # type: ignore[arg-type]
            start += size
            amount = f" {text.byte_count(size)}, {text.percent(size / total)}"
            axes.text(start / unit, row, amount, va="center_baseline")
        axes.barh(len(parts), total / unit, 0.66, color=GREY)
        amount = f" {text.byte_count(total)}"
        axes.text(total / unit, len(parts), amount, va="center_baseline", fontweight="bold")
        axes.set_yticks(range(len(parts) + 1), [*map(_label, parts), "total"])
        axes.set(xlabel=unit_name, xlim=(0, 1.22 * reach / unit), ylim=(len(parts) + 0.6, -0.6))
        axes.tick_params(axis="y", length=0)
        if memory.device:
            verdict = "fits" if memory.fits else "does not fit"
            name = f"{memory.device.title}, {text.byte_count(memory.device.memory)}: {verdict}"
            line = axes.axvline(memory.device.memory / unit, color=RED, linestyle="--")
            axes.legend([line], [name], loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    return picture
