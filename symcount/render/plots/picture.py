"""The figure that every plot is drawn on: its style, and its files."""

import io
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import EngFormatter, LogLocator

from symcount.render.text import printable, shortened

WIDTH = 7.0  # inches: both columns of a paper
# Okabe and Ito's palette, which most colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PINK, SKY = (
    "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9",
)  # fmt: skip
COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, RED)
GREY, FAINT = "#555555", "#dddddd"
TITLES = {"params": "Parameters", "macs": "MACs"}
_FOOTNOTE_LINE = 120  # characters
_LONGEST_TITLE = 80
_STYLE: dict[Any, Any] = {
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "grid.color": FAINT,
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "text.parse_math": False,  # a name may hold dollar signs
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "symcount",
}
_UNDATED: dict[str, dict[str, Any]] = {
    "png": {},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}


def short(number: float, unit: str = "") -> str:
    """25.5 M, or with a unit 4.1 GB"""
    return EngFormatter(unit)(float(f"{number:.3g}"))


def round_levels(low: float, high: float) -> list[float]:
    """Round amounts in this range, about evenly spaced on a log scale."""
    steps = (1.0,) if high > 1e4 * low else (1.0, 3.0) if high > 100 * low else (1.0, 2.0, 5.0)
    levels = LogLocator(subs=steps, numticks=30).tick_values(low, high)
    return [float(level) for level in levels if low < level < high]


class Picture(Figure):
    """A matplotlib figure that also shows itself in a notebook, without pyplot."""

    def encoded(self, kind: str) -> bytes:
        """As "png", "svg" or "pdf"."""
        stream = io.BytesIO()
        with matplotlib.rc_context(_STYLE), self._legible(kind):
            self.savefig(stream, format=kind, dpi=200, metadata=_UNDATED[kind])
        return stream.getvalue()

    @contextmanager
    def _legible(self, kind: str) -> Iterator[None]:
        """A viewer finds its own fonts for an SVG; elsewhere a missing glyph is spelled."""
        glyphs = font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap()
        labels = [label for label in self.findobj(Text) if kind != "svg"]
        originals = {label: label.get_text() for label in labels if not label.get_text().isascii()}
        for label, text in originals.items():
            spelled = (c if ord(c) in glyphs or c == "\n" else f"[U+{ord(c):04X}]" for c in text)
            label.set_text("".join(spelled))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            yield
        for label, text in originals.items():
            label.set_text(text)

    def _repr_png_(self) -> bytes:
        return self.encoded("png")


@contextmanager
def drawing(height: float, title: str, footnote: str = "") -> Iterator[Picture]:
    with matplotlib.rc_context(_STYLE):
        picture = Picture(figsize=(WIDTH, height), layout="constrained")
        picture.suptitle(
            shortened(printable(title), _LONGEST_TITLE), fontsize=9.5, fontweight="bold"
        )
        if footnote:
            lines = textwrap.fill(printable(footnote).replace(" = ", "\xa0=\xa0"), _FOOTNOTE_LINE)
            picture.supxlabel(lines, fontsize=7, color=GREY)
        yield picture
