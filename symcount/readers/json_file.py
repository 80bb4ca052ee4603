"""Reading a JSON file, with errors that name the line."""

import json
import operator
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from symcount.errors import SymcountError
from symcount.files import note_input

MAX_BYTES = 16 * 2**20


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found and found[key] != value:
            raise SymcountError(f"the key {key!r} is given twice in one object; keep one")
        found[key] = value
    return found


def _reason(error: json.JSONDecodeError) -> str:
    rest = error.doc[error.pos :].lstrip()
    if not rest:
        return "the file ends too early" if error.doc.strip() else "the file is empty"
    if rest.startswith(("//", "/*", "#")):
        return "JSON has no comments; remove this one"
    if rest.startswith("```"):
        return "remove the Markdown fence around it"
    if rest[0] in "'“”‘’":
        return 'JSON needs straight double quotes (")'
    follows_a_comma = rest[0] in "]}" and error.doc[: error.pos].rstrip().endswith(",")
    if follows_a_comma or "trailing comma" in error.msg:  # Python 3.13 points at the comma
        return "JSON allows no comma before a closing bracket; remove it"
    return f"{error.msg.removesuffix(' at').lower()}, at {rest[:12]!r}"


def read_json(path: Path) -> Any:
    note_input(path)
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise SymcountError(f"a spec or config may have {MAX_BYTES >> 20} MiB at most")
        return json.loads(data, object_pairs_hook=_without_repeats)
    except OSError as error:
        raise SymcountError(f"cannot read it: {error.strerror}") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise SymcountError(f"{place}: not valid JSON: {_reason(error)}") from None
    except UnicodeDecodeError:
        raise SymcountError("its text is not UTF-8; save it as UTF-8") from None
    except (RecursionError, ValueError):
        raise SymcountError("its JSON nests too deeply, or has too long a number") from None


def as_json(source: Mapping[Any, Any]) -> Any:
    """A Python dict as its file would read: tuples as lists, and NumPy's integers as plain ones."""
    try:
        return json.loads(json.dumps(dict(source), default=operator.index))
    except (TypeError, ValueError, RecursionError) as error:
        raise SymcountError(f"it must hold only what JSON can: {error}") from None
