"""Symbols tied to a new one, as in H=W=r, and models with only some symbols left open."""

import re
from collections.abc import Collection, Mapping

from symcount.analysis.settings import Setting, Settings, as_size, symbol_named
from symcount.dims import Dim, as_number, ratio, symbols_of
from symcount.dims.names import is_identifier
from symcount.dims.substitution import coefficients
from symcount.graph import Network, SymbolInfo

TYPICAL = {"batch": 1, "resolution": 224, "sequence": 512}  # where a symbol has no value
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*(?!\w|\s*\()")


def unchained(sizes: Mapping[str, Setting]) -> dict[str, Setting]:
    """H=W=r is H=r and W=r."""
    return {name.strip(): given for names, given in sizes.items() for name in names.split("=")}


def _value_that_keeps(tie: Dim, name: str, old: Dim | None) -> int | None:
    """The new symbol's value at which the tied one is nearest to what it was."""
    line = coefficients(tie, name)
    if old is None or line is None or set(line) - {0} != {1}:
        return None
    value = as_number(ratio(old - line.get(0, 0), line[1]))
    return None if value is None else max(round(value), 1)


def with_new_symbols(network: Network, sizes: Mapping[str, Setting]) -> Network:
    """A name that the model lacks becomes a symbol, like the first one that is tied to it.

    Not so l for L: that is more likely a slip, and is reported as an unknown symbol.
    """
    symbols = dict(network.symbols)
    taken = {name for own, s in symbols.items() for name in (own, s.alias)}
    slips = {name.lower() for name, info in symbols.items() if info.role != "fixed"}
    for tied, given in sizes.items():
        for name in _NAME.findall(given) if isinstance(given, str) else ():
            if is_identifier(name) and name not in taken and name.lower() not in slips:
                taken.add(name)
                own = symbol_named(tied, symbols)
                symbols[name] = SymbolInfo(symbols[own].role, None, f"sets {own}", whole=True)
    for tied, given in sizes.items():
        if isinstance(given, str) and symbols.keys() != network.symbols.keys():
            own = symbol_named(tied, symbols)
            tie = as_size(own, given, symbols)
            for name in symbols_of(tie) - network.symbols.keys():
                value = symbols[name].value or _value_that_keeps(tie, name, symbols[own].value)
                symbols[name] = symbols[name]._replace(value=value)
    return network._replace(symbols=symbols)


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
