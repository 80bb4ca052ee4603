"""What `build` wrote, and how it draws each weight."""

from symcount.dims.notation import to_json
from symcount.graph import show_shape
from symcount.ledger.ledger import Ledger
from symcount.render.ledger import named_shapes
from symcount.render.records import Record, shape_record
from symcount.render.text import (
    byte_count,
    columns,
    markdown_table,
    number,
    printable,
    table,
    with_magnitude,
)
from symcount.runtime.build.initializers import initializers
from symcount.runtime.results import Built


def built_text(built: Built) -> str:
    ledger = built.ledger
    facts = [
        ("Inputs", named_shapes(ledger.inputs)),
        ("Outputs", named_shapes(ledger.outputs)),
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


def initializer_lines(ledger: Ledger, scheme: str, *, markdown: bool = False) -> list[str]:
    header = ("Layer", "Weight", "Activation", "Scheme", "Fan-in", "Fan-out", "Deviation")
    rows = [
        [
            entry.layer,
            show_shape(entry.shape),
            entry.activation,
            entry.scheme,
            number(entry.fan_in),
            number(entry.fan_out),
            "" if entry.deviation is None else f"{entry.deviation:.4g}",
        ]
        for entry in initializers(ledger, scheme)
    ]
    return (markdown_table if markdown else table)(header, rows, "<<<<>>>")


def initializers_record(ledger: Ledger, scheme: str) -> list[Record]:
    return [
        {
            "layer": entry.layer,
            "tensor": entry.value.name,
            "shape": shape_record(entry.shape),
            "activation": entry.activation,
            "scheme": entry.scheme,
            "fan_in": to_json(entry.fan_in),
            "fan_out": to_json(entry.fan_out),
            "deviation": entry.deviation,
        }
        for entry in initializers(ledger, scheme)
    ]
