"""Further metrics beside a ledger's own: a total each, and a column where layers share it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from symcount.dims import Dim, as_number, total
from symcount.ledger.ledger import FREE
from symcount.ledger.rows import Row
from symcount.render import text

if TYPE_CHECKING:
    from symcount.metrics.registry import Meter

_REST = Row("(other nodes)", "", None, FREE, 1, ())


class Measured(NamedTuple):
    name: str
    title: str
    unit: str
    total: Dim
    by_row: Sequence[Dim]  # empty for a metric that is no sum over layers


def written(size: Dim, unit: str) -> str:
    """A total in full, and at a glance."""
    value = as_number(size)
    if value is not None and not isinstance(size, int):
        return f"{float(value):,.2f}"
    if unit == "bytes" and isinstance(size, int) and size >= 1024:
        return f"{size:,} ({text.byte_count(size)})"
    return text.with_magnitude(size)


def measure(
    meter: Meter, names: Sequence[str], rows: Sequence[Row]
) -> tuple[list[Row], list[Measured]]:
    """The rows gain a last one if nodes without a row have a share, so that columns add up."""
    from symcount.metrics.registry import METRICS

    places = {layer.step: place for place, row in enumerate(rows) for layer in row.layers}
    convention = meter.flow.setup.convention
    found = []
    for metric in map(METRICS.__getitem__, names):
        parts: list[list[Dim]] = [[] for _ in range(len(rows) + 1)] if metric.by_layer else []
        for layer, size in meter.shares(metric.name) if metric.by_layer else ():
            parts[places.get(layer.step, -1) if layer else -1].append(size)
        title = (
            metric.title[0].upper() + metric.title[1:] + (f" ({convention})" if convention else "")
        )
        found.append(
            Measured(
                metric.name, title, metric.unit, meter.size(metric.name), list(map(total, parts))
            )
        )
    if any(one.by_row and one.by_row[-1] != 0 for one in found):
        return [*rows, _REST], found
    return list(rows), [one._replace(by_row=one.by_row[:-1]) for one in found]
