"""The line under a plot that says at which sizes it was drawn."""

from collections.abc import Collection, Mapping

from symcount.graph import SymbolInfo
from symcount.render import text

_MOST_LISTED = 12


def at_sizes(symbols: Mapping[str, SymbolInfo], examples: Collection[str]) -> str:
    sizes = {name: info for name, info in symbols.items() if info.role != "fixed"}
    if len(sizes) > _MOST_LISTED:
        sizes = {name: info for name, info in sizes.items() if info.role not in ("width", "depth")}
    values = [f"{n} = {text.size_value(s.value)}" for n, s in sizes.items() if s.value is not None]
    open_ = f" (the model leaves {text.listed(list(examples))} open)" if examples else ""
    return f"At {', '.join(values)}{open_}." if values else ""
