import pytest
from hypothesis import given
from hypothesis import strategies as st

from symcount.dims import Condition, Facts, minimum, symbol
from symcount.dims.conditions import tidy
from symcount.errors import SizeError

B, H, S, d = map(symbol, "BHSd")


@pytest.mark.parametrize(
    ("conditions", "plain"),
    [
        ([Condition(H // 4 - 2, "≥", 1), Condition(H, "≥", 5)], ["H ≥ 12"]),
        ([Condition(minimum(S, 512), "=", S)], ["S ≤ 512"]),
        ([Condition(2 * (H // 2), "=", H), Condition(2 * (H // 4), "=", H // 2)], None),
        ([Condition(8, "divides", 6 * d), Condition(6, "divides", d)], ["12 divides d"]),
        ([Condition(64, "divides", B * d), Condition(64, "divides", d)], ["64 divides d"]),
        ([Condition(64 * B * S, "=", 2560 * B)], ["S = 40"]),
    ],
)
def test_conditions_read_plainly_and_mean_the_same(conditions, plain):
    tidied = tidy(conditions)
    if plain:
        assert list(map(str, tidied)) == plain
    for size in range(1, 600):
        point = dict.fromkeys("HSd", size) | {"B": 3}
        assert all(c.holds(point) for c in tidied) == all(c.holds(point) for c in conditions)


@given(st.integers(1, 9), st.integers(0, 9), st.integers(1, 9), st.sampled_from(["≥", "≤", "="]))
def test_tidying_never_changes_which_sizes_pass(stride, offset, bound, relation):
    condition = Condition((H + offset) // stride, relation, bound)
    for size in range(1, 120):
        assert all(c.holds({"H": size}) for c in tidy([condition])) == condition.holds({"H": size})


def test_an_equality_that_cannot_hold_is_an_error_not_a_condition():
    with pytest.raises(SizeError, match="lengths must agree"):
        Facts().equal(S + 1, S, "lengths")


def test_an_assumed_limit_settles_later_comparisons():
    facts = Facts()
    assert not facts.proves(H, 8)
    facts.at_least(H // 4, 2, str)
    assert facts.proves(H, 8)
    assert not facts.proves(H, 9)
