"""Numbers and names as text. Names come from untrusted files, and stay text."""

import re
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import takewhile

from symcount.dims import Dim, Expr, as_number
from symcount.render.math.readable import Readable

LONGEST_SYMBOL = 18  # characters; in a paper, a longer name is given a letter
_UNITS = tuple((1000**n, name) for n, name in enumerate("kMGTPE", 1))[::-1]
_BILLIONS = ((10**12, "T"), (10**9, "B"), (10**6, "M"), (10**3, "k"))
BYTE_UNITS = ((2**40, "TiB"), (2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"))


def printable(text: str) -> str:
    """Spell out whatever a terminal would act on instead of showing."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def number(size: Dim) -> str:
    return Readable().size(size) if isinstance(size, Expr) else f"{size:,}"


def size_value(size: Dim) -> str:
    """A symbol's value as `--set` takes it: 768, 0.75 or 4·d."""
    value = as_number(size)
    if isinstance(value, Fraction) and 10**6 % value.denominator == 0:
        return f"{float(value):.15g}"
    return str(size)


def _in_units(size: int, units: Iterable[tuple[int, str]]) -> str | None:
    for unit, name in units:
        if unit <= size < 10_000 * unit:
            return f"{size / unit:.{4 if size >= 999.5 * unit else 3}g} {name}"
    return None


def units_of(metric: str) -> Sequence[tuple[int, str]]:
    """Operations are counted in G, and parameters and tokens in B."""
    return _UNITS if "macs" in metric or "flops" in metric or metric == "elementwise" else _BILLIONS


def magnitude(amount: float, metric: str, digits: int = 3) -> str:
    """25.5 M"""
    rounded = float(f"{amount:.{digits}g}")
    unit, name = next((pair for pair in units_of(metric) if abs(rounded) >= pair[0]), (1, ""))
    return (
        f"{rounded:.{digits}g}"
        if rounded >= 10_000 * unit
        else f"{rounded / unit:g} {name}".strip()
    )


def with_magnitude(size: Dim, metric: str = "params") -> str:
    """25,530,472 (25.5 M)"""
    if isinstance(size, int) and 100_000 <= size < 10_000 * units_of(metric)[0][0]:
        return f"{size:,} ({magnitude(size, metric)})"
    return number(size)


def byte_count(size: Dim) -> str:
    short = _in_units(size, BYTE_UNITS) if isinstance(size, int) else None
    return short or f"{number(size)} B"


def duration(seconds: float) -> str:
    for unit, name in ((1, "s"), (1e-3, "ms")):
        if seconds >= 0.9995 * unit:
            return f"{seconds / unit:.{3 if seconds < 999 else 6}g} {name}"
    return f"{seconds * 1e6:.3g} µs"


def share(part: Dim, whole: Dim) -> float | None:
    return part / whole if isinstance(part, int) and isinstance(whole, int) and whole else None


def percent(fraction: float | None) -> str:
    if not fraction:
        return ""
    return "<0.1%" if 0 < fraction < 0.0005 else f"{fraction:.1%}"


def capitalized(words: str) -> str:
    return words[:1].upper() + words[1:]


def shortened(name: str, most: int) -> str:
    return name if len(name) <= most else "…" + name[1 - most :]


def shared_module(names: Sequence[str]) -> str:
    """The modules that several names are all inside, with the dot or slash that follows."""
    pairs = zip(min(names, default=""), max(names, default=""), strict=False)
    shared = "".join(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    return shared[: max(shared.rfind("."), shared.rfind("/")) + 1] if len(names) > 1 else ""


def listed(items: Sequence[str]) -> str:
    """a, b and c"""
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def short_title(name: str) -> str:
    """A model's name for a caption: its file without folder and suffix, or a config's folder."""
    *folders, file = re.split(r"[/\\]", name.rstrip("/\\"))
    stem = file.removesuffix(".onnx").removesuffix(".json")
    return folders[-1] if stem == "config" and folders and folders[-1].strip(".") else stem


def titles(names: Sequence[str]) -> list[str]:
    """Short where that tells the models apart, and numbered where nothing does."""
    short = list(map(short_title, names))
    own = [
        title if short.count(title) == 1 else name for title, name in zip(short, names, strict=True)
    ]
    return [
        f"{name} ({own[:n].count(name) + 1})" if own.count(name) > 1 else name
        for n, name in enumerate(own)
    ]
