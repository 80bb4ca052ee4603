"""A metric's value and a symbol's, as text."""

from collections.abc import Mapping

from symcount.dims import Dim, as_number
from symcount.graph import SymbolInfo
from symcount.metrics.registry import METRICS
from symcount.render import text


def amount(metric: str, size: Dim) -> str:
    """Short, in the metric's unit."""
    number = as_number(size)
    if number is None:
        return text.number(size)
    if METRICS[metric].unit == "ratio":
        return f"{float(number):,.4g}"
    return (
        text.byte_count(round(number)) if METRICS[metric].unit == "bytes" else f"{round(number):,}"
    )


def listed(values: Mapping[str, Dim]) -> str:
    return ", ".join(f"{name} = {text.size_value(value)}" for name, value in values.items())


def roles_of(symbols: Mapping[str, SymbolInfo]) -> dict[str, str]:
    return {name: info.role for name, info in symbols.items()}
