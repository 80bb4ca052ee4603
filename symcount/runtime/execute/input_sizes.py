"""Small input sizes that meet a model's conditions, and differ from each other."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, islice

from symcount.dims import Condition, symbol, symbol_name
from symcount.dims.evaluator import Evaluator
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
_CANDIDATES = 4096  # tried for one symbol
_BUDGET = 200_000  # tried in one search
_PAST = re.compile(r"past|cache_len", re.IGNORECASE)


def checker(condition: Condition) -> Callable[[Mapping[str, int]], bool]:
    """`Condition.holds`, for trying many sizes."""
    sides = Evaluator((condition.left, condition.right), sorted(condition.symbols))

    def holds(point: Mapping[str, int]) -> bool:
        try:
            return condition.relates(*sides(point))
        except ZeroDivisionError:
            return False

    return holds


def _candidates(name: str, target: int, conditions: Iterable[Condition]) -> Iterator[int]:
    """Sizes from the target outwards, after any that a condition names."""
    named = []
    for left, relation, right in conditions:
        if symbol_name(left) == name and isinstance(right, int):
            if relation == "=":
                named.append(right)
            elif relation == "≥" and right > target:
                target += right - 1
    outwards = chain([target], chain.from_iterable((target + n, target - n) for n in count(1)))
    return chain(named, islice((size for size in outwards if size > 0), _CANDIDATES))


def find_point(
    targets: Mapping[str, int], conditions: Sequence[Condition], fixed: Mapping[str, int]
) -> Point | None:
    """Sizes near the targets. Conditions on other symbols are not looked at."""
    point, names = dict(fixed), [name for name in targets if name not in fixed]
    conditions = [c for c in conditions if c.symbols <= {*fixed, *names}]
    if not all(c.holds(fixed) for c in conditions if c.symbols <= fixed.keys()):
        return None
    # The search must not go back to a symbol that shares no condition, so those come first.
    shared = {name for c in conditions if len(c.symbols) > 1 for name in c.symbols}
    names.sort(key=lambda name: name in shared)
    tries = count()
    checks: dict[str, list[Callable[[Point], bool]]] = {name: [] for name in names}
    for condition in sorted(conditions, key=lambda c: len(c.symbols)):
        if open_ := condition.symbols - fixed.keys():
            checks[max(open_, key=names.index)].append(checker(condition))

    def extend(position: int) -> bool:
        if position == len(names):
            return True
        name = names[position]
        for size in _candidates(name, targets[name], conditions):
            point[name] = size
            if next(tries) > _BUDGET:
                return False
            if all(holds(point) for holds in checks[name]) and extend(position + 1):
                return True
        return False

    return point if extend(0) else None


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
