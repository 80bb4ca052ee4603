"""The ledger that `Model.count` returns: it can also show and export itself."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from symcount.api.metering import Names, beside_totals
from symcount.ledger.ledger import Ledger
from symcount.ledger.rows import Row, rows

if TYPE_CHECKING:
    from symcount.render.measured import Measured


class ShownLedger(Ledger):
    def measured(
        self, by: str, sort: str | None, metrics: Names, **setup: Any
    ) -> tuple[list[Row], list[Measured]]:
        """The rows, and each further metric with its share of each."""
        shown = rows(self, by, sort)
        if asked := beside_totals(self, metrics, setup):
            from symcount.render.measured import measure

            return measure(*asked, shown)
        return shown, []

    def records(
        self, by: str = "layer", sort: str | None = None, *, metrics: Names = (), **setup: Any
    ) -> list[dict[str, Any]]:
        """A dict for each "layer", "module", "node" or "op": `pandas.DataFrame` takes the list."""
        from symcount.render.records import ledger_record

        record = ledger_record(self, *self.measured(by, sort, metrics, **setup))
        return list(record["layers"])

    def latex(
        self,
        by: str = "module",
        sort: str | None = None,
        *,
        standalone: bool = False,
        columns: int = 1,
        rename: Mapping[str, str] | None = None,
        metrics: Names = (),
        **setup: Any,
    ) -> str:
        """A booktabs table."""
        from symcount.render.latex.ledger import as_latex
        from symcount.render.latex.page import Page

        shown, extra = self.measured(by, sort, metrics, **setup)
        return as_latex(self, shown, Page(columns, standalone, rename or {}), extra)

    def netron(self) -> dict[str, Any]:
        """Netron's side file, for `json.dump`."""
        from symcount.render.netron import attachment

        return attachment(self)

    def __repr__(self) -> str:
        from symcount.render.ledger import as_table

        return as_table(self, rows(self))

    def _repr_html_(self) -> str:
        from symcount.render.notebook import ledger_html

        return ledger_html(self)
