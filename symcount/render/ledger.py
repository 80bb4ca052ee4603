"""A ledger for people: as a terminal table, as Markdown or as CSV."""

import re
from collections.abc import Iterator, Mapping, Sequence

from symcount.dims import as_number
from symcount.dims.notation import Notation
from symcount.graph import Shape, show_shape
from symcount.ledger.ledger import Ledger
from symcount.ledger.rows import Row, largest
from symcount.render import text
from symcount.render.cells import Cells, module_name
from symcount.render.measured import Measured, written
from symcount.render.records import row_records
from symcount.render.text import number, printable, with_magnitude

_LONGEST_NAME = 56
_MOST_LISTED = 4
_HEADER = "Layer Op Times Output Weights Biases Frozen Share MACs Share"
_ALIGN = "<<><>>>>>>"


def named_shapes(shapes: Mapping[str, Shape | None]) -> str:
    listed = [f"{name} {'?' if s is None else show_shape(s)}" for name, s in shapes.items()]
    more = f", and {len(listed) - _MOST_LISTED} more" if len(listed) > _MOST_LISTED else ""
    return ", ".join(listed[:_MOST_LISTED]) + more


def heading(ledger: Ledger) -> list[tuple[str, str]]:
    values = [
        f"{name} = {text.size_value(info.value)}"
        for name, info in ledger.symbols.items()
        if info.value is not None
    ]
    lines = [("Model", ledger.network.name), ("Inputs", named_shapes(ledger.inputs))]
    return [
        *lines,
        ("Outputs", named_shapes(ledger.outputs)),
        *[("Sizes", ", ".join(values))] * bool(values),
    ]


def grid(cells: Cells, rows: Sequence[Row]) -> tuple[list[str], list[list[str]], str]:
    """The header, cells and alignment of the table, without the columns that are empty."""
    body = [
        [
            row.name,
            row.op if row.op != row.name else "",
            cells.times(row),
            cells.output(row),
            *(cells.amount(row, metric) for metric in ("weights", "biases", "frozen")),
            cells.share(row, "params"),
            cells.amount(row, "macs"),
            cells.share(row, "macs"),
            *cells.further(position),
        ]
        for position, row in enumerate(rows)
    ]
    header = [*_HEADER.split(), *(metric.title for metric in cells.columns)]
    return text.without_empty_columns(header, body, _ALIGN.ljust(len(header), ">"))


def _total(cells: Cells, metric: str) -> str:
    ledger = cells.ledger
    size = getattr(ledger.totals, metric)
    if isinstance(size, int):
        return with_magnitude(size)
    return cells.notation.form(cells.form(ledger.layers, metric))


def _largest(cells: Cells) -> Iterator[tuple[str, str]]:
    for metric, title in (("params", "Most parameters"), ("macs", "Most MACs")):
        if top := largest(cells.ledger, metric):
            layer, amount = top
            each = "" if getattr(layer.cost, metric) == amount else " in one block"
            name = module_name(layer, cells.ledger)
            yield title, f"{name} ({cells.of_layer(layer, amount)}{each})"


def summary(cells: Cells) -> Iterator[tuple[str, str]]:
    ledger, totals = cells.ledger, cells.ledger.totals
    at_least = "at least " if ledger.uncounted else ""
    yield "Parameters", at_least + _total(cells, "params")
    if isinstance(totals.params, int):
        yield "  weights, biases", f"{number(totals.weights)} + {number(totals.biases)}"
        yield "  trainable, frozen", f"{number(totals.trainable)} + {number(totals.frozen)}"
    elif totals.frozen != 0:
        yield "  frozen", _total(cells, "frozen")
    if totals.idle != 0:
        yield "  active for a token", at_least + _total(cells, "active")
    yield "MACs", at_least + _total(cells, "macs")
    flops = at_least + with_magnitude(2 * totals.macs) if isinstance(totals.macs, int) else "2·MACs"
    yield "FLOPs", flops
    for metric in cells.extra:
        is_known = as_number(metric.total) is not None
        amount = written(metric.total, metric.unit) if is_known else cells.size(metric.total)
        yield metric.title, at_least + amount
    if isinstance(totals.params, int):
        stored = (f"{text.byte_count(size)} {dtype}" for dtype, size in ledger.stored_bytes.items())
        yield "Stored", ", ".join(stored) or "nothing"
    if ledger.excluded:
        reasons = (f"{e.reason}: {cells.notation.size(e.elements)}" for e in ledger.excluded)
        yield "Not parameters", "; ".join(reasons)
    yield from _largest(cells)


def where_lines(notation: Notation) -> list[str]:
    width = max(map(len, notation.names.values()), default=0)
    lines = [f"  {name:{width}} = {meaning}" for name, meaning in notation.definitions()]
    return ["where", *lines] if lines else []


def remarks(ledger: Ledger) -> list[str]:
    """What the totals rest on, and what they lack."""
    return [*ledger.notes, *gaps(ledger)]


def gaps(ledger: Ledger) -> list[str]:
    lines = []
    by_kind: dict[tuple[str, str], list[str]] = {}
    for node, op, reason in ledger.uncounted:
        by_kind.setdefault((op, reason), []).append(node)
    for (op, reason), nodes in by_kind.items():
        more = f" and {len(nodes) - 1} more" if len(nodes) > 1 else ""
        lines.append(f"Not counted: {op} at {nodes[0]}{more}: {reason}.")
    if by_kind and ledger.shapeless:
        lines.append(
            f"{ledger.shapeless} later nodes have no shape, so their MACs are missing too."
        )
    return lines


def closing(ledger: Ledger) -> list[str]:
    conditions = ", ".join(map(str, ledger.conditions))
    return ([f"Holds if {conditions}."] if conditions else []) + remarks(ledger)


def _phrases(value: str) -> list[str]:
    """The text, cut in front of each plus sign and after each comma that is not in brackets."""
    phrases: list[str] = []
    depth = 0
    for piece in re.split(r"(?= \+ )|(?<=[,;])(?= )", value):
        phrases.append(phrases.pop() + piece if depth > 0 else piece)
        depth += sum(map(piece.count, "(⌊⌈")) - sum(map(piece.count, ")⌋⌉"))
    return phrases


def _labelled(facts: Sequence[tuple[str, str]]) -> list[str]:
    """A long value runs on under itself."""
    indent = 2 + max(len(label) for label, _ in facts)
    lines = []
    for label, value in facts:
        lines.append(label.ljust(indent))
        for phrase in _phrases(printable(value)):
            if len(lines[-1]) + len(phrase) > text.LINE and len(lines[-1]) > indent:
                lines.append(" " * (indent - 1))
            lines[-1] += phrase
    return [line.rstrip() for line in lines]


def as_table(ledger: Ledger, rows: Sequence[Row], extra: Sequence[Measured] = ()) -> str:
    cells = Cells(ledger, rows, extra)
    header, body, align = grid(cells, rows)
    body = [[text.shortened(name, _LONGEST_NAME), *rest] for name, *rest in body]
    blocks = [
        _labelled(heading(ledger)),
        text.table(header, body, align),
        _labelled(list(summary(cells))),
        where_lines(cells.notation),
        list(map(printable, closing(ledger))),
    ]
    return text.paragraphs(blocks)


def facts(cells: Cells) -> list[tuple[str, str]]:
    """All that stands around the table, each with its label."""
    labelled = [(name.strip(), value) for name, value in (*heading(cells.ledger), *summary(cells))]
    return labelled + cells.notation.definitions()


def as_markdown(ledger: Ledger, rows: Sequence[Row], extra: Sequence[Measured] = ()) -> str:
    cells = Cells(ledger, rows, extra)
    blocks = [
        text.markdown_table(*grid(cells, rows)),
        [f"- **{name}:** {text.markdown_text(value)}" for name, value in facts(cells)],
        list(map(text.markdown_text, closing(ledger))),
    ]
    return text.paragraphs(blocks)


def as_csv(ledger: Ledger, rows: Sequence[Row], extra: Sequence[Measured] = ()) -> str:
    """Rows alone, so that a column's sum is the total."""
    records = row_records(ledger, rows, extra)
    for record in records:
        record["output"] = "x".join(map(str, record["output"] or ()))
    return text.csv_table(
        list(records[0]) if records else ["name"], [list(r.values()) for r in records]
    )
