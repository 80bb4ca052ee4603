"""Each closed form is fitted at some points, and must give Python's own value at others."""

import math
import random
from fractions import Fraction

import pytest

from symcount.dims import as_number, from_number, substitute, symbol
from symcount.dims.bounds import power
from symcount.dims.sums import index_symbol, sum_over
from symcount.lift.constructor.points import Points
from symcount.lift.constructor.regression import Regression

SYMBOLS = [*map(symbol, ("d", "h", "n", "k")), symbol("r", whole=False)]


def make_divisible(value):
    rounded = max(8, int(value + 4) // 8 * 8)
    return rounded + 8 if rounded < 0.9 * value else rounded


def rows(seed, count):
    rng = random.Random(seed)
    return [
        {
            "d": round(2 ** rng.uniform(4, 11)),
            **{name: rng.randint(2, 12) for name in "hnk"},
            "r": Fraction(rng.randint(16, 512), 64),
        }
        for _ in range(count)
    ]


SIZES = {
    "product": lambda d, h, **_: 3 * d * h * h,
    "ratio": lambda d, r, **_: int(d * r),
    "quotient": lambda d, h, **_: d // h,
    "whole heads": lambda d, h, **_: d // h * h,
    "multiple": lambda d, **_: -(-int(8 * d / 3) // 64) * 64,
    "make_divisible": lambda r, **_: make_divisible(24 * r),
    "round": lambda d, r, **_: round(d * r),
    "doubling": lambda d, n, **_: d << (n - 1),
    "sum": lambda d, h, k, **_: (h + 2 * k) * d,
    "rounded and linear": lambda d, k, **_: math.ceil(d / 16) + 2 * k,
    "lower bound": lambda d, **_: max(d // 16, 8),
    "upper bound": lambda d, **_: min(2 * d, 512),
    "padding": lambda k, **_: (k - 1) // 2,
}


@pytest.mark.parametrize("name", SIZES)
def test_a_fit_predicts_other_points(name):
    seen, size = rows(0, 120 if name == "round" else 60), SIZES[name]
    fitted = Regression(SYMBOLS).fit(Points(seen), [size(**row) for row in seen])
    for row in rows(1, 100):
        values = {name: from_number(value) for name, value in row.items()}
        assert as_number(substitute(fitted, values)) == size(**row), (fitted, row)


def test_noise_has_no_closed_form():
    seen, rng = rows(0, 30), random.Random(2)
    assert Regression(SYMBOLS).fit(Points(seen), [rng.randint(1, 6) * r["d"] for r in seen]) is None


def test_a_geometric_sum_is_closed():
    doubled = power(2, index_symbol("i"))
    closed = sum_over(3 * doubled * doubled + 64 * power(doubled, -1) + 1, "i", symbol("L") + 1)
    for levels in range(1, 6):
        wanted = sum(3 * 4**i + 64 // 2**i + 1 for i in range(levels + 1))
        assert substitute(closed, {"L": levels}) == wanted
