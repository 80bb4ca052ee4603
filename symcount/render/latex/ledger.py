"""A ledger as a booktabs table, with each run of repeated blocks under one heading."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from symcount.dims import as_number, ratio, symbols_of
from symcount.ledger.ledger import Cost, Ledger
from symcount.ledger.rows import Row
from symcount.render import text
from symcount.render.cells import Cells
from symcount.render.latex.escape import breakable, escape
from symcount.render.latex.layout import Cell
from symcount.render.latex.notation import Latex
from symcount.render.latex.page import Page, comments, paragraph, where
from symcount.render.latex.tables import RULE, SPACE, Heading, Line, table
from symcount.render.ledger import gaps
from symcount.render.measured import Measured, written

_HEADER = ("Layer", "Operator", "Output", "Parameters", "%", "Frozen", "MACs", "%")
_LONGEST_NAME = 80
_LONGEST_HEADING = 24
_MOST_INPUTS = 4
_SHORTER_OPS = (("Normalization", "Norm"), ("Average", "Avg"))


def caveats(ledger: Ledger) -> list[str]:
    return list(map(breakable, gaps(ledger)))


def name_cell(name: str) -> Cell:
    name = text.shortened(name, _LONGEST_NAME)
    return Cell(escape(name), breakable(name))


def _shares_first_axis(rows: Sequence[Row]) -> bool:
    shapes = [row.shape for row in rows if row.shape is not None]
    return all(len(shape) > 1 for shape in shapes) and len({shape[0] for shape in shapes}) == 1


def _for_one_block(row: Row) -> Row | None:
    """`None` if the blocks differ, as those that grow do, or share their weights."""

    def divided(cost: Cost) -> Cost:
        return Cost(*(ratio(size, row.times) for size in cost))

    if row.times == 0 or not symbols_of(*divided(row.cost)).isdisjoint(symbols_of(row.times)):
        return None
    layers = [layer._replace(cost=divided(layer.cost)) for layer in row.layers]
    return row._replace(cost=divided(row.cost), layers=layers)


def _entries(cells: Cells, rows: Sequence[Row]) -> Iterator[list[str]]:
    hidden = int(_shares_first_axis(rows))
    for position, row in enumerate(rows):
        op = row.op if row.op != row.name else ""
        for long, short in _SHORTER_OPS:
            op = op.replace(long, short)
        yield [
            *(row.name, op, cells.shape(row.shape[hidden:]) if row.shape else cells.output(row)),
            *(cells.amount(row, "params"), cells.share(row, "params").rstrip("%")),
            cells.amount(row, "frozen"),
            *(cells.amount(row, "macs"), cells.share(row, "macs").rstrip("%")),
            *cells.further(position),
        ]


def _totals(cells: Cells) -> list[str]:
    ledger = cells.ledger
    whole = Row("", "", None, ledger.totals, 1, ledger.layers)
    params, frozen, macs = (cells.amount(whole, m).strip("?") for m in ("params", "frozen", "macs"))
    further = (cells.size(metric.total) for metric in cells.columns)
    bound = "≥ " if ledger.uncounted else ""
    params, macs, *rest = (bound + amount if amount else "" for amount in (params, macs, *further))
    return ["Total", "", "", params, "", frozen, macs, "", *rest]


def _labels(cells: Cells, rows: Sequence[Row], notation: Latex) -> Iterator[Cell | Line]:
    """A first cell for each row, with the headings and spaces that go between the rows."""
    outer = len(text.shared_module([row.name for row in rows]))
    runs = [
        list(run) for _, run in groupby(rows, lambda row: (row.times, row.name.rpartition("–")[0]))
    ]
    was_block = False
    for number, run in enumerate(runs):
        module, times = (
            text.shared_module([row.name for row in run]),
            notation.inline(cells.times(run[0])),
        )
        is_block = run[0].times != 1 and bool(module)
        if number and (is_block or was_block):
            yield SPACE
        if is_block:
            name = escape(
                text.shortened(module[outer if len(module) > outer else 0 : -1], _LONGEST_HEADING)
            )
            yield Heading(rf"\textit{{{name}}} {times}")
        for row in run:
            label = name_cell(row.name[len(module) if is_block else outer :])
            front, back = (r"\quad ", "") if is_block else ("", f" {times}")
            yield Cell(*(f"{front}{source}{back}".rstrip() for source in label))
        was_block = is_block


def _caption(cells: Cells, rows: Sequence[Row], notation: Latex, repeats: str) -> str:
    ledger = cells.ledger
    title = breakable(text.short_title(ledger.network.name))
    inputs = [notation.in_sentence(cells.shape(own)) for own in ledger.inputs.values() if own]
    shapes = list(dict.fromkeys(inputs))
    kind = "an input" if len(inputs) == 1 else "inputs"
    given = f", for {kind} of shape {text.listed(shapes)}" * (0 < len(shapes) <= _MOST_INPUTS)
    sizes = [
        notation.inline(f"{name} = {text.size_value(info.value)}")
        for name, info in ledger.symbols.items()
        if info.value is not None and info.role in ("width", "depth")
    ]
    sentences = {
        f"Parameters and multiply-accumulates (MACs) of {title}{given}.": True,
        f"Here {text.listed(sizes)}.": sizes and isinstance(ledger.totals.params, int),
        f"Counts in repeated blocks are {repeats}.": any(r.times != 1 for r in rows),
        "Output shapes omit the first axis.": _shares_first_axis(rows),
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def ledger_table(cells: Cells, rows: Sequence[Row], page: Page, *, totals: bool = False) -> str:
    """With `totals`, its columns add up to them; without, it gives one block of each repeat."""
    notation, repeats = page.notation(cells.notation), "sums over all repeats"
    single = [] if totals else [one for one in map(_for_one_block, rows) if one]
    if len(single) == len(rows) and not isinstance(cells.ledger.totals.params, int):
        rows, repeats = single, "those of one block"
    header = [*_HEADER, *(metric.title for metric in cells.columns)]
    entries = [*_entries(cells, rows), *([_totals(cells)] if totals else [])]
    has_formulas = not isinstance(cells.ledger.totals.params, int)
    if has_formulas or 2 * sum(bool(row.op) for row in rows) < len(rows):
        entries = [[name, "", *rest] for name, _, *rest in entries]  # no room, or little to say
    titles, body, align = text.without_empty_columns(header, entries, "<<<".ljust(len(header), ">"))

    def line(label: Cell, row: Sequence[str]) -> Line:
        amounts = (
            name_cell(entry) if title == "Operator" else Cell.of(notation.inline, entry)
            for title, entry in zip(titles[1:], row[1:], strict=True)
        )
        return [label, *amounts]

    waiting = iter(body)
    lines = [
        line(item, next(waiting)) if isinstance(item, Cell) else item
        for item in _labels(cells, rows, notation)
    ]
    if totals:
        lines += [RULE, line(name_cell("Total"), next(waiting))]
    return table(
        list(map(name_cell, titles)), lines, align, page, _caption(cells, rows, notation, repeats)
    )


def as_latex(
    ledger: Ledger, rows: Sequence[Row], page: Page, extra: Sequence[Measured] = ()
) -> str:
    page = page.for_symbols(ledger.symbols)
    cells = Cells(ledger, rows, extra)
    notation = page.notation(cells.notation)

    def amount(metric: Measured) -> str:
        if as_number(metric.total) is None:
            return notation.in_sentence(cells.size(metric.total))
        return escape(written(metric.total, metric.unit))

    sentences = [f"{escape(one.title)}: {amount(one)}." for one in extra if not one.by_row]
    if ledger.conditions:
        conditions = text.listed(list(map(notation.condition, ledger.conditions)))
        sentences.append(f"The counts hold if {conditions}.")
    blocks = [
        comments(ledger.notes),
        ledger_table(cells, rows, page, totals=True),
        "\n".join(where(notation, page, r"In Table~\thetable,")),
        paragraph(sentences + caveats(ledger)),
    ]
    return page.document(blocks)
