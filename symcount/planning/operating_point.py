"""A model at today's sizes, with only some symbols left open."""

from collections.abc import Collection, Mapping

from symcount.dims import Dim, from_number, symbols_of
from symcount.dims.expr import Number
from symcount.graph import Network
from symcount.graph.binding import Setting, Settings

TYPICAL = {"batch": 1, "resolution": 224, "sequence": 512}  # where a symbol has no value


def as_sizes(point: Mapping[str, Number]) -> dict[str, Dim]:
    return {name: from_number(value) for name, value in point.items()}


def leaving_open(
    network: Network, settings: Settings, today: Mapping[str, Dim], names: Collection[str]
) -> tuple[Network, Settings]:
    """Settings that fix every symbol at today's value, but for `names` and what follows them."""
    symbols = dict(network.symbols)
    sizes: dict[str, Setting] = {
        name: today[name]
        for name, info in symbols.items()
        if name in today and not symbols_of(info.value)
    }
    aliases = {info.alias: name for name, info in symbols.items()}
    sizes |= {aliases.get(name, name): given for name, given in settings.sizes.items()}
    for name in names:
        sizes.pop(name, None)
        symbols[name] = symbols[name]._replace(value=today.get(name))
    shapeless = [name for name, tensor in network.graph.inputs.items() if tensor is None]
    inputs = settings.inputs if shapeless else {}
    return network._replace(symbols=symbols), Settings(sizes, inputs)
