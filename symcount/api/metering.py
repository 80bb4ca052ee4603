"""Further metrics, as every question takes them. The laws are imported only when one is asked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from symcount.ledger.ledger import Ledger
    from symcount.metrics.registry import Meter

Names = str | Sequence[str]


def as_list(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def meter_of(ledger: Ledger, setup: Mapping[str, Any]) -> Meter:
    from symcount.metrics.options import Setup
    from symcount.metrics.registry import Meter

    return Meter(ledger, Setup.of(setup))


def metrics_after(usual: Sequence[str], further: Names, setup: Mapping[str, Any]) -> list[str]:
    """A question's own metrics, those that a paper's convention changes, and the further ones."""
    from symcount.metrics.registry import metric_names

    of_papers = ("flops", "training_flops") if setup.get("convention") else ()
    return metric_names(*usual, *of_papers, *as_list(further))


def beside_totals(
    ledger: Ledger, further: Names, setup: Mapping[str, Any]
) -> tuple[Meter, list[str]] | None:
    """The metrics to show beside a ledger's totals, if any. The ledger gains their notes."""
    if not (further or any(setup.values())):
        return None
    meter = meter_of(ledger, setup)
    if further:
        names = metrics_after((), further, {})
    else:
        names = metrics_after(["params"], (), setup) if setup.get("convention") else []
    ledger.notes = list(dict.fromkeys([*ledger.notes, *meter.notes]))
    return meter, names
