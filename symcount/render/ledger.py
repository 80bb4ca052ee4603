"""A ledger for people: as a terminal table, as Markdown or as CSV."""

from collections.abc import Iterator, Mapping, Sequence

from symcount.analysis.ledger import Ledger
from symcount.analysis.rows import Row, largest, layer_name
from symcount.dims import Dim
from symcount.dims.forms import Part
from symcount.dims.notation import Notation
from symcount.graph import Shape, show_shape
from symcount.render import text
from symcount.render.records import row_record
from symcount.render.text import number, percent, printable, share, with_magnitude

_LONGEST_NAME = 56
_MOST_LISTED = 4
_HEADER = (
    "Layer",
    "Op",
    "Times",
    "Output",
    "Weights",
    "Biases",
    "Frozen",
    "Share",
    "MACs",
    "Share",
)
_ALIGN = "<<><>>>>>>"


def _notation(ledger: Ledger) -> Notation:
    return Notation({name: info.role for name, info in ledger.symbols.items()})


def _shapes(shapes: Mapping[str, Shape | None]) -> str:
    listed = [f"{name} {'?' if s is None else show_shape(s)}" for name, s in shapes.items()]
    more = f", and {len(listed) - _MOST_LISTED} more" if len(listed) > _MOST_LISTED else ""
    return ", ".join(listed[:_MOST_LISTED]) + more


def heading(ledger: Ledger) -> list[tuple[str, str]]:
    values = [f"{n} = {s.value}" for n, s in ledger.symbols.items() if s.value is not None]
    lines = [("Model", ledger.network.name), ("Inputs", _shapes(ledger.inputs))]
    return [
        *lines,
        ("Outputs", _shapes(ledger.outputs)),
        *[("Sizes", ", ".join(values))] * bool(values),
    ]


def _written(ledger: Ledger, size: Dim, rows: Sequence[Row], metric: str) -> str:
    """A number, or a formula in the symbols that are open."""
    if isinstance(size, int):
        return number(size)
    from symcount.analysis.formulas import part_of

    layers = (layer for row in rows for layer in row.layers)
    parts: list[Part] = [part_of(layer, getattr(layer.cost, metric)) for layer in layers]
    notation = _notation(ledger)
    return notation.form(notation.arranger.by_stage(part for part in parts if part.size != 0))


def grid(ledger: Ledger, rows: Sequence[Row]) -> tuple[list[str], list[list[str]], str]:
    """The header, cells and alignment of the table, without the columns that are empty."""
    totals = ledger.totals

    def amount(row: Row, metric: str) -> str:
        size = getattr(row.cost, metric)
        return "" if size == 0 else _written(ledger, size, [row], metric)

    def cells(row: Row) -> list[str]:
        is_stuck = any(layer.step.outcome is None for layer in row.layers)
        return [
            row.name,
            row.op if row.op != row.name else "",
            "" if row.times == 1 else f"×{row.times}",
            ("?" if is_stuck else "") if row.shape is None else show_shape(row.shape),
            amount(row, "weights"),
            amount(row, "biases"),
            amount(row, "frozen"),
            percent(share(row.cost.params, totals.params)),
            amount(row, "macs") or ("?" if is_stuck else ""),
            percent(share(row.cost.macs, totals.macs)),
        ]

    body = list(map(cells, rows))
    kept = [column for column in range(len(_HEADER)) if column == 0 or any(r[column] for r in body)]
    align = "".join(_ALIGN[column] for column in kept)
    return [_HEADER[c] for c in kept], [[row[c] for c in kept] for row in body], align


def summary(ledger: Ledger, rows: Sequence[Row]) -> Iterator[tuple[str, str]]:
    totals = ledger.totals
    at_least = "at least " if ledger.uncounted else ""

    def total(metric: str) -> str:
        size = getattr(totals, metric)
        is_number = isinstance(size, int)
        return at_least + (
            with_magnitude(size) if is_number else _written(ledger, size, rows, metric)
        )

    yield "Parameters", total("params")
    yield "  weights, biases", f"{number(totals.weights)} + {number(totals.biases)}"
    yield "  trainable, frozen", f"{number(totals.trainable)} + {number(totals.frozen)}"
    if totals.idle != 0:
        yield "  active for a token", total("active")
    yield "MACs", total("macs")
    flops = with_magnitude(2 * totals.macs) if isinstance(totals.macs, int) else "2·MACs"
    yield "FLOPs", at_least + flops
    stored = (f"{text.byte_count(size)} {dtype}" for dtype, size in ledger.stored_bytes.items())
    yield "Stored", ", ".join(stored) or "nothing"
    if ledger.excluded:
        reasons = (f"{entry.reason}: {number(entry.elements)}" for entry in ledger.excluded)
        yield "Not parameters", "; ".join(reasons)
    for metric, title in (("params", "Most parameters"), ("macs", "Most MACs")):
        if top := largest(ledger, metric):
            yield title, f"{layer_name(top[0])} ({number(top[1])})"


def remarks(ledger: Ledger) -> list[str]:
    """What the totals rest on, and what they lack."""
    lines = list(ledger.notes)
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


def _conditions(ledger: Ledger) -> list[str]:
    return [f"Holds if {', '.join(map(str, ledger.conditions))}."] if ledger.conditions else []


def as_table(ledger: Ledger, rows: Sequence[Row]) -> str:
    header, body, align = grid(ledger, rows)
    body = [[text.shortened(name, _LONGEST_NAME), *rest] for name, *rest in body]
    blocks = [
        text.columns(heading(ledger), "<<"),
        text.table(header, body, align),
        text.columns(list(summary(ledger, rows)), "<<"),
        list(map(printable, _conditions(ledger) + remarks(ledger))),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def as_markdown(ledger: Ledger, rows: Sequence[Row]) -> str:
    facts = [(name.strip(), value) for name, value in (*heading(ledger), *summary(ledger, rows))]
    blocks = [
        text.markdown_table(*grid(ledger, rows)),
        [f"- **{name}:** {text.markdown_text(value)}" for name, value in facts],
        list(map(text.markdown_text, _conditions(ledger) + remarks(ledger))),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def as_csv(ledger: Ledger, rows: Sequence[Row]) -> str:
    """Rows alone, so that a column's sum is the total."""
    records = [row_record(row, ledger.totals) for row in rows]
    for record in records:
        record["output"] = "x".join(map(str, record["output"] or ()))
    return text.csv_table(
        list(records[0]) if records else ["name"], [list(r.values()) for r in records]
    )
