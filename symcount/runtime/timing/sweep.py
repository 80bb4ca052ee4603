"""The sizes at which a sweep times a model."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import product
from typing import TYPE_CHECKING

from symcount.dims import Dim, from_number
from symcount.errors import SymcountError
from symcount.graph.binding import symbol_named

if TYPE_CHECKING:
    from symcount.analysis import Analysis
    from symcount.planning.ranges import Values

MAX_SIZES = 200


def sweep_points(model: Analysis, grid: Mapping[str, Values]) -> list[dict[str, Dim]]:
    if not grid:
        return []
    from symcount.planning.ranges import read_range

    symbols = model.network.symbols
    if not grid.keys() <= {*symbols, *(info.alias for info in symbols.values())}:
        symbols = model.lifted().symbols
    named = {symbol_named(name, symbols): values for name, values in grid.items()}
    if both := [name for name in (*named, *grid) if name in model.settings.sizes]:
        raise SymcountError(f"{both[0]} is swept, but is also set; drop --set {both[0]}=…")
    axes = [read_range(name, values, symbols) for name, values in named.items()]
    if math.prod(len(axis.numerators) for axis in axes) > MAX_SIZES:
        raise SymcountError(f"the sweep is past the limit of {MAX_SIZES} sizes; take larger steps")
    values = ([from_number(a.value(i)) for i in range(len(a.numerators))] for a in axes)
    return [dict(zip(named, point, strict=True)) for point in product(*values)]
