"""New symbols that a tie brings in, as r in H=W=r."""

import re
from collections.abc import Mapping

from symcount.dims import Dim, as_number, ratio, substitute, symbols_of
from symcount.dims.names import is_identifier
from symcount.dims.substitution import coefficients
from symcount.graph import Network, SymbolInfo
from symcount.graph.binding import Setting, as_size, symbol_named

_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*(?!\w|\s*\()")


def _value_that_keeps(tie: Dim, name: str, old: Dim | None, least: int) -> int | None:
    """The new symbol's value at which the tied one is nearest to what it was."""
    line = coefficients(tie, name)
    if line is None:  # it is in an exponent, or rounded
        return next((n for n in range(least, 2) if substitute(tie, {name: n}) == old), None)
    if old is None or set(line) - {0} != {1}:
        return None
    value = as_number(ratio(old - line.get(0, 0), line[1]))
    return None if value is None else max(round(value), 1)


def _meaning(name: str, ties: Mapping[str, Setting]) -> str:
    if all(str(tie).strip() == name for tie in ties.values()):
        return f"the value of {' and of '.join(ties)}"
    written = (f"{tied} = {tie}".replace("**", "^").replace("*", "·") for tied, tie in ties.items())
    return f"scale factor in {' and '.join(written)}"


def with_new_symbols(network: Network, sizes: Mapping[str, Setting]) -> Network:
    """A name that the model lacks becomes a symbol, like the first one that is tied to it."""
    symbols = dict(network.symbols)
    taken = {name for own, s in symbols.items() for name in (own, s.alias)}
    for tied, given in sizes.items():
        for name in _NAME.findall(given) if isinstance(given, str) else ():
            if is_identifier(name) and name not in taken:
                taken.add(name)
                own = symbol_named(tied, symbols)
                is_exponent = re.search(rf"(\*\*|\^)[\s(]*{name}\b", str(given))
                least = 0 if is_exponent else 1
                meaning = _meaning(
                    name, {n: e for n, e in sizes.items() if name in _NAME.findall(str(e))}
                )
                symbols[name] = SymbolInfo(symbols[own].role, None, meaning, least=least)
    for tied, given in sizes.items():
        if isinstance(given, str) and symbols.keys() != network.symbols.keys():
            own = symbol_named(tied, symbols)
            tie = as_size(own, given, symbols)
            for name in symbols_of(tie) - network.symbols.keys():
                if (info := symbols[name]).value is None:
                    value = _value_that_keeps(tie, name, symbols[own].value, info.least)
                    symbols[name] = info._replace(value=value)
    return network._replace(symbols=symbols)
