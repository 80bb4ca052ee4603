"""Expressions and sizes as people type them, and as a fuzzer does."""

import contextlib
import os
import random

import pytest

from symcount.dims import ratio, substitute, symbol
from symcount.dims.names import identifier, is_identifier
from symcount.dims.parse import parse
from symcount.errors import SymcountError
from symcount.graph import SymbolInfo
from symcount.graph.binding import as_shape, as_size

d = symbol("d")
RUNS = int(os.environ.get("SYMCOUNT_FUZZ_RUNS", "2000"))


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("4*d", 4 * d),
        (" 4 × d ", 4 * d),
        ("d^2 − 1", d * d - 1),
        ("0.25*d", ratio(d, 4)),
        ("ceil(d/2)", (d + 1) // 2),
        ("Max(d, 1)", d),
        ("1e3", 1000),
    ],
)
def test_spellings(text, size):
    assert parse(text, {"d": d}) == size


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("9**9**9", "past the limit"),
        ("(d+1)**64**2", "past the limit"),
        ("(" * 400 + "1" + ")" * 400, "cannot read"),
        ("d+" * 600 + "1", "over 1000 characters"),
        ("__import__('os').getcwd()", "cannot read"),
        ("d.real", "cannot read"),
        ("4d", "cannot read"),
        ("4*D", "did you mean 'd'"),
        ("flor(d/2)", "did you mean 'floor'"),
        ("d/0", "division by zero"),
        ("1e999", "not a finite number"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(SymcountError, match=message):
        parse(text, {"d": d})


@pytest.mark.parametrize(
    "text", ["1x3x224x224", "1,3,224,224", "[1, 3, 224, 224]", "1×3×224×224", "(1, 3, 224, 224)"]
)
def test_shapes_as_typed(text):
    assert as_shape("image", text) == (1, 3, 224, 224)


@pytest.mark.parametrize("text", ["4096", "4,096", "4_096", "4096.0", "2**12"])
def test_numbers_as_typed(text):
    assert as_size("S", text, {"S": SymbolInfo("sequence")}) == 4096


@pytest.mark.parametrize("text", ["lambda", "Max", "3d", "past + seq", "批次", ""])
def test_any_axis_name_becomes_an_identifier(text):
    assert is_identifier(identifier(text))


def mutated(seeds, pieces, rng):
    text = rng.choice(seeds)
    for _ in range(rng.randint(1, 5)):
        at = rng.randint(0, len(text))
        text = text[:at] + rng.choice(pieces) + text[at + rng.randint(0, 2) :]
    return text


def test_mutated_expressions_are_read_consistently_or_refused():
    rng, read = random.Random(0), 0
    seeds = ["4*d + 1", "max(8, floor((d+4)/8)*8)", "d**2 // 3 % 7", "ceil(d/32) - 0.5"]
    pieces = [*"0179d()+-*/%^,. e_\x00é", "**", "//", "min(", "floor(", "99999", ""]
    for _ in range(RUNS):
        text = mutated(seeds, pieces, rng)
        with contextlib.suppress(SymcountError):
            assert substitute(parse(text, {"d": d}), {"d": 12}) == parse(text, {"d": 12}), text
            read += 1
    assert read > RUNS // 20


def test_mutated_shapes_are_read_or_refused():
    rng, read = random.Random(0), 0
    for _ in range(RUNS):
        text = mutated(["1x3x224x224", "[2, 77]"], [*"019x×,[]() -.e²٣\x00", "9" * 30, ""], rng)
        with contextlib.suppress(SymcountError):
            assert all(size >= 0 for size in as_shape("image", text))
            read += 1
    assert read > RUNS // 20
