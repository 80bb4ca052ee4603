"""The answers of `scale`, `solve`, `memory` and `diff`: each prints as its subcommand does."""

from collections.abc import Mapping

from symcount.planning.results import Difference, Law, Memory, Solved
from symcount.render import differences, memory, scaling, solutions


class ShownLaw(Law):
    def latex(
        self, *, standalone: bool = False, columns: int = 1, rename: Mapping[str, str] | None = None
    ) -> str:
        from symcount.render.latex.laws import law_as_latex
        from symcount.render.latex.page import Page

        return law_as_latex(self, Page(columns, standalone, rename or {}))

    def __repr__(self) -> str:
        return scaling.as_text(self)


class ShownDifference(Difference):
    def latex(
        self, *, standalone: bool = False, columns: int = 1, rename: Mapping[str, str] | None = None
    ) -> str:
        from symcount.render.latex.laws import difference_as_latex
        from symcount.render.latex.page import Page

        return difference_as_latex(self, Page(columns, standalone, rename or {}))

    def __repr__(self) -> str:
        return differences.as_text(self)


class ShownSolved(Solved):
    def __repr__(self) -> str:
        return self.problem or solutions.as_text(self)


class ShownMemory(Memory):
    def __repr__(self) -> str:
        return memory.as_text(self)
