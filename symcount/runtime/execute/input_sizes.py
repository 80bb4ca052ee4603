"""Small input sizes that meet a model's conditions, and differ from each other."""

import re
from collections.abc import Mapping

from symcount.dims import Condition, Constraints, symbol
from symcount.graph import SymbolInfo
from symcount.ledger.ledger import Ledger

Point = dict[str, int]

# For each role, the sizes aimed at in each run, for its first and its second symbol.
_TARGETS = {
    "batch": ((2, 1, 3), (3, 2, 1)),
    "resolution": ((37, 64, 45), (50, 33, 96)),
    "sequence": ((7, 4, 10), (5, 9, 3)),
}
RUNS = 3
_PAST = re.compile(r"past|cache_len", re.IGNORECASE)


def find_point(
    targets: Mapping[str, int], conditions: Constraints, fixed: Mapping[str, int]
) -> Point | None:
    """Sizes near the targets. One below its symbol's least size counts from there."""
    least = {name: conditions.allowed(name).start for name in targets}
    aims = {name: n if n >= least[name] else n + least[name] - 1 for name, n in targets.items()}
    found = conditions.nearest(aims, fixed)
    return None if found is None else {**fixed, **found}


def targets(symbols: Mapping[str, SymbolInfo], run: int) -> Point:
    seen: dict[str, int] = {}
    chosen = {}
    for name, info in symbols.items():
        position = seen[info.role] = seen.get(info.role, -1) + 1
        chosen[name] = _TARGETS.get(info.role, _TARGETS["sequence"])[position % 2][run]
    return chosen


def customs(ledger: Ledger, symbols: Mapping[str, SymbolInfo]) -> list[Condition]:
    """What a decoder with a cache expects of its sizes, though its shapes may not say so."""
    labels = {name: info.alias or name for name, info in symbols.items()}
    total = [symbol(name) for name, label in labels.items() if "total" in label.lower()]
    past = [symbol(name, least=0) for name, label in labels.items() if _PAST.search(label)]
    ids = next((v.tensor for v in ledger.trace.inputs.values() if v.tensor), None)
    if ids is None or ids.rank < 2 or not past:
        return []
    batch, new = ids.shape[:2]
    found = [Condition(size, "=", past[0] + new) for size in total]
    if any(step.node.op == "GroupQueryAttention" for step in ledger.trace.steps):
        found.append(Condition((batch - 1) * (new - 1), "=", 0))  # its kernel's restriction
    return found
