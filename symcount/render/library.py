"""The lists of built-in specs and of layer types."""

import json
from collections.abc import Iterable

from symcount.ledger.ledger import Ledger
from symcount.readers.spec.schema import Entry, Key
from symcount.render import text
from symcount.render.records import Record, common_record


def spec_record(name: str, description: str, ledger: Ledger) -> Record:
    totals = {"params": ledger.totals.params, "macs": ledger.totals.macs}
    symbols = common_record(ledger)["symbols"]
    return {"name": name, "description": description, **totals, "symbols": symbols}


def specs_table(records: Iterable[Record]) -> str:
    rows = [[r["name"], text.number(r["params"]), r["description"]] for r in records]
    lines = text.table(["Name", "Parameters", "Description"], rows, "<><")
    hint = "symcount formula NAME lists a spec's symbols, and symcount specs NAME prints its JSON."
    return text.paragraphs([lines, [hint]])


def layer_record(entry: Entry) -> Record:
    keys = {name: {"required": k.required, "default": k.default} for name, k in entry.keys.items()}
    return {"type": entry.name, "description": entry.description, "keys": keys}


def _key(name: str, key: Key) -> str:
    if key.default is not None:
        return f"{name}={json.dumps(key.default)}"
    return name if key.required else f"{name}?"


def layer_list(entries: Iterable[Entry]) -> str:
    """Each type with its keys: a default, or a ? where a key may be left out."""
    lines = []
    for entry in entries:
        keys = ", ".join(_key(name, key) for name, key in entry.keys.items())
        lines += [text.wrapped(f"{entry.name}({keys})"), text.wrapped(entry.description, "  ")]
    return "\n".join(lines)
