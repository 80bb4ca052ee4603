"""Closed forms for people, with their legend, conditions and assumptions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from symcount.analysis.formulas import Formulas
from symcount.dims import as_number
from symcount.dims.abbreviations import abbreviations
from symcount.dims.forms import Form
from symcount.dims.notation import Notation, Readable
from symcount.render import text
from symcount.render.breaking import Breakable, broken
from symcount.render.ledger import remarks, where_lines

TITLES = {"params": "params", "macs": "MACs"}
LEGEND = ("Symbol", "Value", "Role", "Meaning")
_SIGNS = {"exact": "=", "smooth": "≈", "leading": "∼"}

AnyNotation = TypeVar("AnyNotation", bound=Notation)


class Equation(NamedTuple):
    title: str
    sign: str
    form: Form


def title_of(metric: str) -> str:
    return TITLES.get(metric, metric.replace("_", " "))


def equations(formulas: Formulas) -> list[Equation]:
    sign = "≥" if formulas.ledger.uncounted else _SIGNS[formulas.form]
    return [Equation(title_of(m), sign, formula.form) for m, formula in formulas.formulas.items()]


def abbreviating(notation: AnyNotation, shown: Sequence[Equation]) -> AnyNotation:
    """The notation, with names for the long factors that these equations repeat."""
    notation.names = abbreviations((one.form for one in shown), dict(notation.arranger.roles))
    return notation


def equation(title: str, sign: str, form: Form, notation: Notation) -> list[str]:
    """On one line if it fits, else on several."""
    marking = Breakable(notation.arranger.roles)
    marking.names = notation.names
    front = f"{title} {sign} "
    first, *rest = broken(marking.form(form), text.LINE - len(front))
    return [front + first.text, *(" " * (len(front) - 2 + 3 * n) + line for n, line in rest)]


def equation_lines(shown: Sequence[Equation], roles: Mapping[str, str]) -> list[str]:
    """Aligned at their signs, and followed by their "where" list."""
    notation = abbreviating(Readable(roles), shown)
    width = max(len(one.title) for one in shown)
    lines = [
        line
        for title, sign, form in shown
        for line in equation(title.ljust(width), sign, form, notation)
    ]
    return lines + where_lines(notation)


def legend(formulas: Formulas) -> list[list[str]]:
    return [
        [name, "" if info.value is None else text.size_value(info.value), info.role, info.meaning]
        for name, info in formulas.symbols.items()
    ]


def declared_values(formulas: Formulas) -> dict[str, int]:
    """Each total that the symbols' own values make a number, by its title."""
    known = {title_of(metric): as_number(size) for metric, size in formulas.declared.items()}
    return {title: round(number) for title, number in known.items() if number is not None}


def at_own_values(formulas: Formulas) -> list[str]:
    values = [f"{title} {number:,}" for title, number in declared_values(formulas).items()]
    if not values or not formulas.values:
        return []
    is_open = any(s.role == "batch" and s.value is None for s in formulas.symbols.values())
    batch = " and a batch of 1" if is_open and len(values) > 1 else ""
    return [f"At these values{batch}: {', '.join(values)}."]


def _closing(formulas: Formulas) -> list[str]:
    conditions = ", ".join(map(str, formulas.conditions))
    holds = [f"Holds if {conditions}."] if conditions else []
    return holds + at_own_values(formulas) + remarks(formulas.ledger)


def as_text(formulas: Formulas) -> str:
    symbols = legend(formulas)
    assumed = [text.wrapped(sentence, "- ") for sentence in formulas.assumptions]
    blocks = [
        equation_lines(equations(formulas), formulas.roles),
        text.table(LEGEND, symbols, "<><<") if symbols else [],
        list(map(text.wrapped, _closing(formulas))),
        ["Assumed:", *assumed] if assumed else [],
    ]
    return text.paragraphs(blocks)


def as_markdown(formulas: Formulas) -> str:
    symbols = legend(formulas)
    blocks = [
        ["```", *equation_lines(equations(formulas), formulas.roles), "```"],
        text.markdown_table(LEGEND, symbols, "<><<") if symbols else [],
        [f"- {text.markdown_text(line)}" for line in (*_closing(formulas), *formulas.assumptions)],
    ]
    return text.paragraphs(blocks)
