import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from symcount.readers.spec.library import FOLDER
from symcount.readers.spec.schema import json_schema, layer_types
from tests.readers.spec.test_layers import CASES
from tests.readers.spec.tools import IMAGE, conv, spec

DOCS = Path(__file__).parents[3] / "docs"
VALIDATOR = Draft202012Validator(json_schema())


def test_the_schema_file_is_current(command):
    """Renew it with: symcount specs --schema > docs/spec.schema.json"""
    Draft202012Validator.check_schema(json_schema())
    assert command("specs", "--schema").out == (DOCS / "spec.schema.json").read_text("utf-8")


def test_the_schema_accepts_what_the_reader_does():
    for path in FOLDER.rglob("*.json"):
        VALIDATOR.validate(json.loads(path.read_text("utf-8")))
    for shape, layer in CASES:
        VALIDATOR.validate(spec(shape, layer))


@pytest.mark.parametrize(
    "document",
    [
        spec(IMAGE, conv(8, 3, strides=2)),
        spec(IMAGE, {"type": "conv", "kernel": 3}),
        spec(IMAGE, {"type": "residual", "layers": [conv(8, {})]}),
        spec(IMAGE, "relu", symbols={"d": {"role": "wide"}}),
        {"layers": []},
    ],
)
def test_the_schema_marks_mistakes(document):
    assert not VALIDATOR.is_valid(document)


def test_the_reference_has_every_type_and_key(command):
    page = (DOCS / "layers.md").read_text("utf-8")
    rows = [line for line in page.splitlines() if line[:3] == "| `"]
    listed = command("specs", "--layers").out
    for entry in layer_types():
        own = " ".join(row for row in rows if f"`{entry.name}`" in row.split("|")[1])
        assert own and set(entry.keys) <= set(re.findall(r"\w+", own)), entry.name
        assert f"{entry.name}(" in listed
