"""The formulas that `Model.formula` returns: they can also show and export themselves."""

from collections.abc import Mapping

from symcount.analysis.formulas import Formulas


class ShownFormulas(Formulas):
    def latex(
        self, *, standalone: bool = False, columns: int = 1, rename: Mapping[str, str] | None = None
    ) -> str:
        """Aligned equations, with their legend and conditions."""
        from symcount.render.latex.formulas import as_latex
        from symcount.render.latex.page import Page

        return as_latex(self, Page(columns, standalone, rename or {}))

    def __repr__(self) -> str:
        from symcount.render.formulas import as_text

        return as_text(self)

    def _repr_latex_(self) -> str:
        from symcount.render.notebook import formulas_latex

        return formulas_latex(self)

    def _repr_markdown_(self) -> str:
        from symcount.render.notebook import formulas_markdown

        return formulas_markdown(self)
