import copy
import pickle
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symcount.dims import Condition, Constraints, Facts, floor, minimum, power, substitute, symbol
from symcount.dims.conditions import checker
from symcount.errors import SizeError
from tests.dims.test_arithmetic import symbolic, trees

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
    tidied = Constraints(conditions)
    if plain:
        assert list(map(str, tidied)) == plain
    for size in range(1, 600):
        point = dict.fromkeys("HSd", size) | {"B": 3}
        assert all(c.holds(point) for c in tidied) == all(c.holds(point) for c in conditions)


def test_an_equality_that_cannot_hold_is_an_error_not_a_condition():
    with pytest.raises(SizeError, match="lengths must agree"):
        Facts().equal(S + 1, S, "lengths")


def test_an_assumed_limit_settles_later_comparisons():
    facts = Facts()
    assert not facts.proves(H, 8)
    facts.at_least(H // 4, 2, str)
    assert facts.proves(H, 8)
    assert not facts.proves(H, 9)


@pytest.mark.parametrize(
    ("conditions", "plain"),
    [
        ([Condition(minimum(1, H // 2), "=", 0)], "H = 1"),
        ([Condition(2 * minimum(S // 2, 256), "=", S)], "2 divides S, S ≤ 512"),
        ([Condition(H, "≥", S), Condition(H - S, "≥", 0), Condition(S + 1, "≤", H)], "S + 1 ≤ H"),
        ([Condition(S, "=", 40), Condition(8, "divides", S), Condition(S, "≥", 3)], "S = 40"),
        ([Condition(-(-H // 4), "=", n * -(-H // (4 * n))) for n in (2, 8, 4)], "⌈H/4⌉ = 8·⌈H/32⌉"),
        ([Condition(H % 10, "≥", 1)], "10 does not divide H"),
        ([Condition(H // 2, "divides", S * (H // 2))], "H ≥ 2"),
    ],
)
def test_wording(conditions, plain):
    assert repr(Constraints(conditions)) == plain


sizes = trees("H") | trees("H", "S")
conditions = st.builds(
    lambda left, relation, right: Condition(symbolic(left), relation, symbolic(right)),
    sizes,
    st.sampled_from(["=", "≥", "≤", "divides"]),
    sizes,
)


def meets(conditions, point):
    return all(checker(condition)(point) for condition in conditions)


@settings(max_examples=4 * settings().max_examples)
@given(st.lists(conditions, min_size=1, max_size=3))
def test_the_wording_allows_exactly_the_stated_sizes(stated):
    plain = list(Constraints(stated))
    for size in (*range(1, 100), 512, 5040):
        for other in (1, 6, size):
            point = {"H": size, "S": other, "d": 3}
            assert meets(plain, point) == meets(stated, point)


@given(st.lists(conditions, max_size=2), st.integers(1, 200))
def test_searches_agree_with_trying_every_size(stated, target):
    others = {"S": 6, "d": 3}
    needs = Constraints(stated)
    valid = [n for n in range(1, 600) if meets(stated, {"H": n, **others})]
    if valid and valid[0] < 400:
        nearest = min(valid[::-1], key=lambda n: abs(n - target))
        assert needs.nearest({"H": target}, others) == {"H": nearest}
        assert all(n % needs.step("H", others) == 0 for n in valid)
        fitting = max((n for n in valid if n <= target), default=0)
        assert needs.largest("H", others, lambda n: n <= target) == fitting


def test_the_nearest_sizes_follow_an_equality_between_symbols():
    needs = Constraints([Condition(H, "=", S + 100_000 * d), Condition(7, "divides", S)])
    assert needs.nearest({"S": 512, "d": 2, "H": 512}) == {"S": 511, "d": 2, "H": 200_511}


def test_a_broken_condition_is_named_in_its_plain_wording():
    with pytest.raises(SizeError, match="H = 11 breaks the condition H ≥ 12"):
        Constraints([Condition(H // 4, "≥", 3)]).require({"H": 11})


def test_a_power_is_whole_only_where_its_exponent_is_not_negative():
    assert substitute(floor(power(2, d - 3)), {"d": 2}) == 0
    assert floor(power(2, d - 1)) == power(2, d - 1)


def test_sizes_and_conditions_survive_pickling_in_a_process_that_numbers_atoms_otherwise():
    source = "Constraints([Condition(minimum(a, b) * (a // 2) * b, '≥', power(2, a - 1) + 5)])"
    program = (
        "import pickle, sys; from symcount.dims import *; b, a = symbol('b'), symbol('a');"
        f"sys.stdout.buffer.write(pickle.dumps({source}))"
    )
    pickled = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    a, b = symbol("a"), symbol("b")
    own = Constraints([Condition(minimum(a, b) * (a // 2) * b, "≥", power(2, a - 1) + 5)])
    assert pickle.loads(pickled.stdout) == own == copy.deepcopy(own)


def test_a_safe_step_meets_an_equality_with_another_symbol():
    padded = Condition(H * S, "=", 16 * ((H + 3) // 4) * ((S + 3) // 4))
    assert Constraints([padded, Condition(H, "≥", 12)]).safe_step("H", 24) == 4
