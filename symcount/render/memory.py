"""A memory breakdown for people."""

from collections.abc import Iterator

from symcount.dims import Dim, symbols_of
from symcount.planning.results import Memory, Roofline
from symcount.render import text
from symcount.render.amounts import listed
from symcount.render.ledger import remarks

TITLES = {"kv_cache": "KV cache"}
_LONGEST_SIZE = 32  # characters


def _verdict(memory: Memory) -> str:
    work, needed = "Training" if memory.training else "Inference", memory.bytes["total"]
    sizes = f" at {listed(memory.sizes)}" if memory.sizes else ""
    if open_ := sorted(symbols_of(needed)):
        return f"{work} memory{sizes} depends on {', '.join(open_)}; add --set {open_[0]}=…"
    if memory.device is None:
        return f"{work}{sizes} needs {text.byte_count(needed)}."
    room = f"{text.byte_count(needed)} of {text.byte_count(memory.device.memory)}"
    return (
        f"{work}{sizes} {'fits' if memory.fits else 'does not fit'} {memory.device.title}: {room}."
    )


def _size(size: Dim) -> str:
    if isinstance(size, int):
        return text.byte_count(size)
    formula = f"{text.number(size)} bytes"
    return formula if len(formula) <= _LONGEST_SIZE else "open"


def _breakdown(memory: Memory) -> list[str]:
    whole = memory.bytes["total"]
    rows = [
        [
            TITLES.get(part, part),
            _size(size),
            text.percent(text.share(size, whole)),
            "estimate" if part in memory.estimated else "exact",
        ]
        for part, size in memory.bytes.items()
        if size != 0
    ]
    return text.table(*text.without_empty_columns(["Part", "Size", "Share", ""], rows, "<>><"))


def _largest(memory: Memory) -> Iterator[str]:
    for name, most in memory.largest.items():
        what = "batch" if memory.ledger.symbols[name].role == "batch" else "context"
        others = listed({other: size for other, size in memory.sizes.items() if other != name})
        found = f"{name} = {most:,}" if most else "none fits"
        yield f"Largest {what}: {found}" + (f", at {others}." if others else ".")


def _roofline(bound: Roofline) -> str:
    return (
        f"Roofline, {bound.work}: {text.duration(bound.seconds)}, bound by {bound.bound} "
        f"({bound.intensity:,.1f} FLOPs a byte; the ridge is at {bound.ridge:.0f})."
    )


def as_text(memory: Memory) -> str:
    return text.paragraphs(
        [
            [text.wrapped(_verdict(memory))],
            _breakdown(memory),
            list(map(text.wrapped, (*_largest(memory), *map(_roofline, memory.rooflines)))),
            list(map(text.wrapped, (*memory.notes, *remarks(memory.ledger)))),
        ]
    )
