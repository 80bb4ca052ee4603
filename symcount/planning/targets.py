"""Budgets as typed: params<=1B, macs < 600M, peak_memory<=24GiB, params=7b, d/L>=64."""

import re
from typing import NamedTuple

from symcount.dims import Dim, from_number, symbol
from symcount.dims.parse import parse
from symcount.errors import SymcountError
from symcount.metrics.registry import METRICS, Meter, metric_named
from symcount.planning.quantities import Unit, amounts, quantity

_RELATIONS = {
    "<=": "≤", "=<": "≤", "≤": "≤", "<": "<", ">=": "≥", "=>": "≥", "≥": "≥", ">": ">",
    "==": "≈", "=": "≈", "~=": "≈", "~": "≈", "≈": "≈",
}  # fmt: skip
_UNITS: dict[str, Unit] = {
    **dict.fromkeys(("params", "weights", "trainable", "active_params"), "parameters"),
    **dict.fromkeys(("macs", "masked_macs", "decode_macs"), "MACs"),
    **dict.fromkeys(("flops", "training_flops", "masked_training_flops"), "FLOPs"),
}
_TARGET = re.compile(rf"([^<>=≤≥~≈]+)({'|'.join(_RELATIONS)})([^<>=≤≥~≈]+)")


class Target(NamedTuple):
    name: str  # a metric, or an expression in the unknowns
    size: Dim
    relation: str
    amount: Dim

    def __str__(self) -> str:
        return f"{self.name} {self.relation} {self.amount:,}"

    @property
    def margin(self) -> Dim:
        """How far inside the budget."""
        return self.size - self.amount if self.relation in "≥>" else self.amount - self.size


def _measured(text: str, meter: Meter) -> tuple[str, Dim]:
    symbols = meter.ledger.symbols
    names = re.findall(r"[A-Za-z_]\w*", text)
    if names and symbols.keys() >= set(names):
        return text, parse(text, {name: symbol(name, whole=symbols[name].whole) for name in names})
    name = metric_named(text).name
    return name, meter.size(name)


def unit_of(name: str, meter: Meter) -> Unit:
    if name in METRICS:
        whole = METRICS[name.removesuffix("_per_token")]
        return "bytes" if whole.unit == "bytes" else _UNITS.get(whole.name, "a plain number")
    info = meter.ledger.symbols.get(name)
    return "tokens" if info and info.role == "sequence" else "a plain number"


def read_targets(text: str, meter: Meter) -> list[Target]:
    """One for each amount, as params=125M,350M has two."""
    found = _TARGET.fullmatch(text.strip())
    if found is None:
        raise SymcountError(
            f"cannot read the target {text!r}; write it like 'params<=1B', in quotes, "
            "with one --target for each budget"
        )
    name, size = _measured(found[1].strip(), meter)
    unit, relation = unit_of(name, meter), _RELATIONS[found[2]]
    listed = (quantity(amount, unit) for amount in amounts(found[3], unit))
    return [Target(name, size, relation, from_number(amount)) for amount in listed]
