"""What stands under a formula: what its symbols mean, and when it holds."""

import math
from collections.abc import Mapping

from symcount.dims import Condition, Constraints, as_number, prod, symbol, symbols_of
from symcount.dims.expr import Call, Symbol, atoms_of, from_atom, lowest_powers, scale, terms_of
from symcount.dims.sums import period_of
from symcount.graph import INPUT_ROLES, SymbolInfo
from symcount.infer.queries import regions_around
from symcount.ledger.ledger import Ledger
from symcount.ledger.rows import node_title

_BY_ROLE = {
    "batch": "batch size",
    "sequence": "sequence length",
    "resolution": "input size",
    "data": "size that the data sets",
}
_SIDES = {"H": "input height", "W": "input width", "D": "input depth"}


def _from_use(name: str, role: str, ledger: Ledger) -> str:
    """For a symbol that its author did not describe: the first layer that it sizes."""
    for layer in ledger.layers:
        if layer.cost.params != 0 or layer.cost.macs != 0:
            for region in regions_around(layer.step.region):
                if name in symbols_of(region.times):
                    blocks = f"blocks in {node_title(region.node)}"
                    return blocks if role == "depth" else f"decides the {blocks}"
            if role != "depth" and name in symbols_of(layer.cost.params, layer.cost.macs):
                kind = "width of" if role == "width" else "a size in"
                return f"{kind} {node_title(layer.step.node)}"
    return "changes neither parameters nor MACs"


def described(ledger: Ledger) -> dict[str, SymbolInfo]:
    """The symbols, each with a meaning. An axis's place is told only if that sets it apart."""
    symbols = ledger.symbols
    roles = [info.role for info in symbols.values()]

    def meaning(name: str, info: SymbolInfo) -> str:
        if info.role == "fixed" and info.meaning.startswith("axis "):
            return f"head size, {info.meaning}"
        if info.role not in INPUT_ROLES or (info.meaning and not info.meaning.startswith("axis ")):
            return info.meaning or _from_use(name, info.role, ledger)
        if info.role == "resolution" and name in _SIDES:
            return _SIDES[name]
        is_alone = roles.count(info.role) == 1 or not info.meaning
        return _BY_ROLE[info.role] + ("" if is_alone else f", {info.meaning}")

    return {name: info._replace(meaning=meaning(name, info)) for name, info in symbols.items()}


def _steps(condition: Condition, symbols: Mapping[str, SymbolInfo]) -> dict[str, int]:
    """Numbers whose multiples meet a condition that rounds the input's sizes, if some do."""
    sides = condition.left, condition.right
    if not any(isinstance(atom, Call) for side in sides for atom in atoms_of(side)):
        return {}
    steps = {n: math.lcm(*(period_of(side, n) for side in sides)) for n in condition.symbols}
    for name, step in steps.items():
        info = symbols.get(name)
        if not info or info.role not in INPUT_ROLES or (as_number(info.value or 0) or 0) % step:
            return {}
    is_met = condition.at({name: step * symbol(name) for name, step in steps.items()}).is_proved()
    return steps if is_met else {}


def _always_holds(condition: Condition) -> bool:
    """As L ≥ ⌊L/k⌋ does: a quotient by a whole size is at most its dividend."""
    if condition.relation not in ("≥", "≤"):
        return False
    margin = condition.margin
    for monomial, factor in terms_of(margin).items():
        match monomial:
            case ((Call(function="floor", args=(inner,)) as atom, 1),) if factor < 0:
                below = [a for a, n in lowest_powers(inner).items() if n == -1]
                if below and all(isinstance(a, Symbol) and a.whole and a.least for a in below):
                    dividend = inner * prod(map(from_atom, below))
                    if Condition(dividend, "≥", 0).is_proved():
                        margin += scale(dividend - from_atom(atom), factor)
    return margin != condition.margin and Condition(margin, "≥", 0).is_proved()


def sufficient(conditions: Constraints, symbols: Mapping[str, SymbolInfo]) -> list[Condition]:
    """Few and simple conditions that imply these: "32 divides H" for ⌈H/16⌉ = 2·⌈H/32⌉."""
    kept: list[Condition] = []
    for condition in (one for one in conditions if not _always_holds(one)):
        steps = _steps(condition, symbols).items()
        kept += [Condition(step, "divides", symbol(name)) for name, step in steps] or [condition]
    plain = conditions if kept == list(conditions) else Constraints(kept)
    return sorted(plain, key=lambda one: sorted(one.symbols & _SIDES.keys()))  # H before W, last
