"""Ledgers and formulas as plain data, under the JSON contract."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from symcount.dims import Condition, Dim, as_number
from symcount.dims.notation import PythonNotation, to_json
from symcount.graph import Shape
from symcount.ledger.ledger import Cost, Ledger
from symcount.ledger.rows import Row, largest, layer_name
from symcount.render.text import share

if TYPE_CHECKING:
    from symcount.ledger.formulas import Formulas
    from symcount.render.measured import Measured

Record = dict[str, Any]


def shape_record(shape: Shape | None) -> list[int | str] | None:
    return None if shape is None else [to_json(size) for size in shape]


def _shapes(shapes: Mapping[str, Shape | None]) -> Record:
    return {name: shape_record(shape) for name, shape in shapes.items()}


def _value(value: Dim | None) -> int | str | None:
    return None if value is None else to_json(value)


def cost_record(cost: Cost) -> Record:
    metrics = ("params", "weights", "biases", "trainable", "frozen", "macs")
    return {metric: to_json(getattr(cost, metric)) for metric in metrics}


def row_record(row: Row, totals: Cost) -> Record:
    return {
        "name": row.name,
        "op": row.op,
        "output": shape_record(row.shape),
        "times": to_json(row.times),
        **cost_record(row.cost),
        "params_share": share(row.cost.params, totals.params),
        "macs_share": share(row.cost.macs, totals.macs),
    }


def condition_record(condition: Condition) -> Record:
    left, relation, right = condition
    return {
        "text": str(condition),
        "left": to_json(left),
        "relation": relation,
        "right": to_json(right),
    }


def common_record(ledger: Ledger) -> Record:
    symbols = {
        name: {"role": info.role, "value": _value(info.value), "meaning": info.meaning}
        for name, info in ledger.symbols.items()
    }
    return {
        "model": ledger.network.name,
        "inputs": _shapes(ledger.inputs),
        "outputs": _shapes(ledger.outputs),
        "symbols": symbols,
        "conditions": list(map(condition_record, ledger.conditions)),
        "assumptions": [*ledger.notes, *ledger.network.assumptions],
        "uncounted": [entry._asdict() for entry in ledger.uncounted],
    }


def amount_record(size: Dim) -> int | float | str:
    """As `to_json`, but a ratio that is known is a number too."""
    value = as_number(size)
    return to_json(size) if value is None or isinstance(size, int) else float(value)


def row_records(
    ledger: Ledger, rows: Sequence[Row], extra: Sequence[Measured] = ()
) -> list[Record]:
    records = [row_record(row, ledger.totals) for row in rows]
    for metric in extra:
        for record, size in zip(records, metric.by_row, strict=False):
            record[metric.name] = amount_record(size)
    return records


def ledger_record(ledger: Ledger, rows: Sequence[Row], extra: Sequence[Measured] = ()) -> Record:
    totals = ledger.totals
    tops = {metric: largest(ledger, metric) for metric in ("params", "macs")}
    return {
        **common_record(ledger),
        "totals": {
            **cost_record(totals),
            "flops": to_json(2 * totals.macs),
            "active_params": to_json(totals.active),
            **{metric.name: amount_record(metric.total) for metric in extra},
        },
        "stored_bytes": {dtype: to_json(size) for dtype, size in ledger.stored_bytes.items()},
        "largest": {metric: top and layer_name(top[0]) for metric, top in tops.items()},
        "excluded": [
            {"reason": reason, "tensors": names, "elements": to_json(elements)}
            for reason, names, elements in ledger.excluded
        ],
        "layers": row_records(ledger, rows, extra),
    }


def formulas_record(formulas: Formulas, rows: Sequence[Row] = ()) -> Record:
    notation = PythonNotation(formulas.roles)
    written = {
        metric: size if isinstance(size, int) else notation.form(form)
        for metric, (size, form) in formulas.formulas.items()
    }
    return {
        **common_record(formulas.ledger),
        "form": formulas.form,
        "formulas": written,
        "totals": {
            m: amount_record(v) for m, v in formulas.declared.items() if as_number(v) is not None
        },
        **({"layers": row_records(formulas.ledger, rows)} if rows else {}),
    }
