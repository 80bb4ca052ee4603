"""Symbols with their values, as `--sweep` and `--for` take them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from symcount.api.metering import Names, as_list
from symcount.errors import SymcountError

if TYPE_CHECKING:
    from symcount.planning.ranges import Values


def named_values(given: Names | Mapping[str, Values | None]) -> dict[str, Values | None]:
    """From "d,L", or "d=256:1024:64,L=2,4,8"."""
    if isinstance(given, Mapping):
        return dict(given)
    found: dict[str, Values | None] = {}
    for entry in filter(None, re.split(r"[,\s]\s*(?=[A-Za-z_])", ",".join(as_list(given)))):
        name, equals, values = entry.partition("=")
        name = name.strip(" ,")
        if name in found:
            raise SymcountError(f"{name} is named twice; give all its values at once, as 2,4,8")
        found[name] = values if equals else None
    return found


def grid_of(given: Names | Mapping[str, Values]) -> dict[str, Values]:
    """The values of each symbol of a sweep."""
    grid = named_values(given)
    if bare := [name for name, values in grid.items() if values is None]:
        raise SymcountError(f"give {bare[0]} its values, as in {bare[0]}=64:1024:64")
    return {name: values for name, values in grid.items() if values is not None}
