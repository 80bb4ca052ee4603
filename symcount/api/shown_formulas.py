"""The formulas that `Model.formula` returns: they can also show and export themselves."""

from collections.abc import Mapping

from symcount.ledger.formulas import Formulas
from symcount.ledger.rows import rows


class ShownFormulas(Formulas):
    def latex(
        self,
        *others: Formulas,
        layers: bool = False,
        standalone: bool = False,
        columns: int = 1,
        rename: Mapping[str, str] | None = None,
    ) -> str:
        """Aligned equations with their legend and conditions, or with `others` one table of all."""
        from symcount.render.latex.formulas import as_latex, comparison_as_latex
        from symcount.render.latex.page import Page

        page = Page(columns, standalone, rename or {})
        if others:
            return comparison_as_latex([self, *others], page)
        return as_latex(self, page, rows(self.ledger, "module") if layers else [])

    def __repr__(self) -> str:
        from symcount.render.formulas import as_text

        return as_text(self)

    def _repr_latex_(self) -> str:
        from symcount.render.notebook import formulas_latex

        return formulas_latex(self)

    def _repr_markdown_(self) -> str:
        from symcount.render.notebook import formulas_markdown

        return formulas_markdown(self)
