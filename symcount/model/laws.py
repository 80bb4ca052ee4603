"""Questions about scaling, budgets and memory."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from symcount.analysis.ledger import plain
from symcount.model.core import ModelCore

if TYPE_CHECKING:
    from symcount.laws.metrics import Meter


class Laws(ModelCore):
    """Every method takes the fields of `laws.setup.Setup` as keywords: `dtype="bf16"`."""

    def meter(self, *, symbolic: bool = False, **setup: Any) -> Meter:
        """Every metric of this model, by name, also layer by layer."""
        from symcount.laws.metrics import Meter
        from symcount.laws.setup import Setup

        return Meter(self.symbolic_ledger() if symbolic else self.count(), Setup(**setup))

    def metric(self, name: str, *, symbolic: bool = False, **setup: Any) -> Any:
        """One metric: an `int` at the model's sizes, or a SymPy expression in those not set."""
        with self.naming_errors():
            return plain(self.meter(symbolic=symbolic, **setup).size(name))
