"""The ledger that `Model.count` returns: it can also show and export itself."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from symcount.analysis.ledger import Ledger
from symcount.analysis.rows import rows


class ShownLedger(Ledger):
    def records(self, by: str = "layer", sort: str | None = None) -> list[dict[str, Any]]:
        """A dict for each "layer", "module", "node" or "op": `pandas.DataFrame` takes the list."""
        from symcount.render.records import row_record

        return [row_record(row, self.totals) for row in rows(self, by, sort)]

    def latex(
        self,
        by: str = "module",
        sort: str | None = None,
        *,
        standalone: bool = False,
        columns: int = 1,
        rename: Mapping[str, str] | None = None,
    ) -> str:
        """A booktabs table."""
        from symcount.render.latex.ledger import as_latex
        from symcount.render.latex.page import Page

        return as_latex(self, rows(self, by, sort), Page(columns, standalone, rename or {}))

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
