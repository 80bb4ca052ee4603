"""What `build` wrote, and how it draws each weight."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from symcount.dims.notation import to_json
from symcount.graph import Shape, show_shape
from symcount.render.records import Record, shape_record
from symcount.render.text import byte_count, columns, number, printable, with_magnitude

if TYPE_CHECKING:
    from symcount.runtime.initializers import Initializer
    from symcount.runtime.results import Built

INITIALIZER_HEADER = ("Layer", "Weight", "Activation", "Scheme", "Fan-in", "Fan-out", "Deviation")
INITIALIZER_ALIGN = "<<<<>>>"


def _listed(shapes: Mapping[str, Shape | None]) -> str:
    shown = [f"{n} {'?' if s is None else show_shape(s)}" for n, s in shapes.items()]
    return ", ".join(shown if len(shown) <= 6 else [*shown[:5], f"and {len(shown) - 5} more"])


def built_text(built: Built) -> str:
    ledger = built.ledger
    facts = [
        ("Inputs", _listed(ledger.inputs)),
        ("Outputs", _listed(ledger.outputs)),
        ("Parameters", with_magnitude(ledger.totals.params)),
    ]
    if ledger.conditions:
        facts.append(("Conditions", ", ".join(map(str, ledger.conditions))))
    wrote = f"Wrote {' and '.join(map(str, built.files))} ({byte_count(built.size)})"
    return "\n".join([printable(wrote), *columns(facts, "<<"), *map(printable, built.notes)])


def built_record(built: Built) -> Record:
    ledger = built.ledger
    return {
        "model": ledger.network.name,
        "files": list(map(str, built.files)),
        "bytes": built.size,
        "inputs": {name: shape_record(shape) for name, shape in ledger.inputs.items()},
        "outputs": {name: shape_record(shape) for name, shape in ledger.outputs.items()},
        "totals": {"params": to_json(ledger.totals.params), "macs": to_json(ledger.totals.macs)},
        "assumptions": list(built.notes),
    }


def initializer_rows(initializers: Sequence[Initializer]) -> list[list[str]]:
    """Under `INITIALIZER_HEADER`."""
    return [
        [
            entry.layer,
            show_shape(entry.shape),
            entry.activation,
            entry.scheme,
            number(entry.fan_in),
            number(entry.fan_out),
            "" if entry.deviation is None else f"{entry.deviation:.4g}",
        ]
        for entry in initializers
    ]


def initializer_record(entry: Initializer) -> Record:
    return {
        "layer": entry.layer,
        "tensor": entry.value.name,
        "shape": shape_record(entry.shape),
        "activation": entry.activation,
        "scheme": entry.scheme,
        "fan_in": to_json(entry.fan_in),
        "fan_out": to_json(entry.fan_out),
        "deviation": entry.deviation,
    }
