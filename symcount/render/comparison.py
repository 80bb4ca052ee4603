"""The complexity table: one row of formulas for each of several models."""

from collections.abc import Sequence

from symcount.dims import symbols_of
from symcount.dims.notation import Readable
from symcount.graph import SymbolInfo
from symcount.ledger.formulas import Formulas
from symcount.render import text
from symcount.render.formulas import equations
from symcount.render.ledger import gaps

_KINDS = {"exact": "Exact", "smooth": "Unrounded", "leading": "Leading-order"}


def _title(formulas: Formulas) -> str:
    return text.short_title(formulas.ledger.network.name)


def symbols(models: Sequence[Formulas]) -> dict[str, SymbolInfo]:
    """Those in the table. One that the models describe differently is known by its role."""
    found: dict[str, SymbolInfo] = {}
    for one in models:
        in_use = frozenset().union(*(symbols_of(f.size) for f in one.formulas.values()))
        for name, info in one.symbols.items():
            if name in in_use:
                before = found.setdefault(name, SymbolInfo(info.role, None, info.meaning))
                if before.meaning != info.meaning:
                    roles = dict.fromkeys([*before.role.split(" or "), info.role])
                    found[name] = SymbolInfo(" or ".join(roles))
    return found


def grid(models: Sequence[Formulas]) -> tuple[list[str], list[list[str]], str]:
    titles = [one.title.replace("params", "Parameters") for one in equations(models[0])]
    body = []
    for one in models:
        notation, bound = Readable(one.roles), "≥ " if one.ledger.uncounted else ""
        body.append([_title(one), *(bound + notation.form(e.form) for e in equations(one))])
    return ["Model", *titles], body, "<" * (1 + len(titles))


def caption(models: Sequence[Formulas]) -> list[str]:
    return [f"{_KINDS[models[0].form]} complexity of {text.listed(list(map(_title, models)))}."]


def closing(models: Sequence[Formulas]) -> list[str]:
    lines = []
    for one in models:
        if one.form == "exact" and one.conditions:
            lines.append(f"{_title(one)} needs {text.listed(list(map(str, one.conditions)))}.")
        lines += (f"{_title(one)}: {sentence}" for sentence in gaps(one.ledger))
    return lines


def _legend(models: Sequence[Formulas]) -> tuple[list[str], list[list[str]], str]:
    body = [[name, info.role, info.meaning] for name, info in symbols(models).items()]
    return text.without_empty_columns(["Symbol", "Role", "Meaning"], body, "<<<")


def as_text(models: Sequence[Formulas]) -> str:
    blocks = [caption(models), text.table(*grid(models)), text.table(*_legend(models))]
    blocks[0] = list(map(text.wrapped, blocks[0]))
    return text.paragraphs([*blocks, list(map(text.wrapped, closing(models)))])


def as_markdown(models: Sequence[Formulas]) -> str:
    tables = [text.markdown_table(*grid(models)), text.markdown_table(*_legend(models))]
    sentences = ([text.markdown_text(line)] for line in (*caption(models), *closing(models)))
    return text.paragraphs([*tables, *sentences])
