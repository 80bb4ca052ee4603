"""Closed forms for people, with their legend, conditions and assumptions."""

import textwrap

from symcount.analysis.formulas import Formulas
from symcount.dims import as_number
from symcount.dims.forms import Form
from symcount.dims.notation import Notation
from symcount.render import text
from symcount.render.ledger import remarks

TITLES = {"params": "params", "macs": "MACs"}
_LINE = 96


def equation(title: str, sign: str, form: Form, notation: Notation) -> list[str]:
    """On one line if it fits, else a term on each, inside any factor that all terms share."""
    whole = f"{title} {sign} {notation.form(form)}"
    if len(whole) <= _LINE:
        return [whole]
    front, close = f"{title} {sign} ", ""
    match form.terms:
        case [(1, ((batch, 1), (Form() as inner, 1)))]:
            front, form, close = f"{front}{notation.factor(batch)}·[ ", inner, " ]"
    first, *rest = notation.signed_terms(form)
    lines = [front + first, *(" " * (len(front) - 2) + term for term in rest)]
    return [*lines[:-1], lines[-1] + close]


def _equations(formulas: Formulas) -> list[str]:
    sign = {"exact": "=", "smooth": "≈", "leading": "∼"}[formulas.form]
    sign = "≥" if formulas.ledger.uncounted else sign
    notation = Notation(formulas.roles)
    return [
        line
        for metric, formula in formulas.formulas.items()
        for line in equation(f"{TITLES[metric]:6}", sign, formula.form, notation)
    ]


def legend(formulas: Formulas) -> list[list[str]]:
    return [
        [name, "" if info.value is None else str(info.value), info.role, info.meaning]
        for name, info in formulas.symbols.items()
    ]


def _closing(formulas: Formulas) -> list[str]:
    lines = []
    if formulas.conditions:
        lines.append(f"Holds if {', '.join(map(str, formulas.conditions))}.")
    known = {m: as_number(size) for m, size in formulas.declared.items()}
    values = [f"{TITLES[m]} {round(number):,}" for m, number in known.items() if number is not None]
    if values and formulas.values:
        is_open = any(s.role == "batch" and s.value is None for s in formulas.symbols.values())
        batch = " and a batch of 1" if is_open and known["macs"] is not None else ""
        lines.append(f"At these values{batch}: {', '.join(values)}.")
    return lines + remarks(formulas.ledger)


def _wrapped(sentence: str, first: str = "") -> str:
    return textwrap.fill(
        text.printable(sentence),
        _LINE,
        initial_indent=first,
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def as_text(formulas: Formulas) -> str:
    symbols = legend(formulas)
    assumed = [_wrapped(sentence, "- ") for sentence in formulas.assumptions]
    blocks = [
        _equations(formulas),
        text.table(["Symbol", "Value", "Role", "Meaning"], symbols, "<><<") if symbols else [],
        list(map(_wrapped, _closing(formulas))),
        ["Assumed:", *assumed] if assumed else [],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def as_markdown(formulas: Formulas) -> str:
    blocks = [
        ["```", *_equations(formulas), "```"],
        text.markdown_table(["Symbol", "Value", "Role", "Meaning"], legend(formulas), "<><<"),
        [f"- {text.markdown_text(line)}" for line in (*_closing(formulas), *formulas.assumptions)],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)
