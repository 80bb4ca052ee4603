"""A scaling study: a ladder, a fit and its intervals, on losses drawn from a known law."""

import json

import numpy as np
import pandas as pd
import pytest

import symcount
from symcount.planning.quantities import amounts

SIZES = [(n, n * k) for n in (25e6, 70e6, 160e6, 410e6, 1e9) for k in (5, 20, 80)]
OPTIMUM = 72.25e9  # of Epoch AI's law at 5.76e23 FLOPs


def runs(noise=0.005, seed=0, sizes=SIZES):
    frame = pd.DataFrame(sizes, columns=["params", "tokens"])
    exact = 1.8172 + 482.01 / frame.params**0.3478 + 2085.43 / frame.tokens**0.3658
    return frame.assign(loss=exact * np.random.default_rng(seed).normal(1, noise, len(frame)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("125M, 350M,1.3B", ["125M", "350M", "1.3B"]),
        ("1,000,000", ["1,000,000"]),
        ("1,000,000,2B", ["1,000,000", "2B"]),
        ("1e19,100e18", ["1e19", "100e18"]),
        ("1e18:1e20:x10", ["1e+18", "1e+19", "1e+20"]),
    ],
)
def test_lists_of_amounts(text, expected):
    assert amounts(text, "FLOPs") == expected


def test_a_ladder_meets_its_budgets_and_keeps_the_proportions():
    ladder = symcount.load("gpt2").solve("d,L", "params=125M,350M,1.3B,6.7B").to_pandas()
    assert list(ladder.budget) == [125e6, 350e6, 1.3e9, 6.7e9]
    d, depth = ladder.d, ladder.L
    assert list(ladder.params) == list(depth * (12 * d**2 + 13 * d) + 51283 * d)
    assert (abs(ladder.params / ladder.budget - 1) <= 0.05).all()
    assert (abs(d / depth / 64 - 1) < 0.1).all()


def test_a_ladder_of_limits_stays_under_them():
    ladder = symcount.load("resnet50").solve("d", "macs<=1G,2G,8G").to_pandas()
    assert (ladder.macs <= ladder.budget).all() and (ladder.macs > 0.9 * ladder.budget).all()


def test_a_ladder_of_training_budgets(command):
    words = ("solve", "gpt2", "--for", "d,L", "--compute", "1e19", "--compute", "5.76e23")
    found = json.loads(command(*words, "--format", "json").out)
    assert [one["budget"] for one in found["solutions"]] == [1e19, 5.76e23]
    assert found["solutions"][1]["totals"]["params"] == pytest.approx(OPTIMUM, rel=0.05)
    assert r"$10^{19}$ &" in command(*words, "--format", "latex").out


def test_only_one_budget_is_a_list(command):
    done = command("solve", "gpt2", "--for", "d", "--target=params=1B,2B", "--target=macs<1T,2T")
    assert (done.status, "only one budget" in done.err) == (2, True)


def test_exact_losses_give_the_law_back():
    law = symcount.fit_loss(runs(noise=0)).law
    assert law[:5] == pytest.approx((1.8172, 482.01, 2085.43, 0.3478, 0.3658), rel=1e-4)


def test_intervals_hold_the_true_optimum_and_narrow_with_more_runs():
    few = [symcount.fit_loss(runs(seed=seed), 5.76e23).optimum for seed in range(12)]
    ends = [optimum.intervals["params"] for optimum in few]
    assert sum(low < OPTIMUM < high for low, high in ends) >= 10
    low, high = symcount.fit_loss(runs(sizes=SIZES * 40), 5.76e23).optimum.intervals["params"]
    assert 1 < high / low < min(high / low for low, high in ends) ** 0.5


def test_diverged_runs_are_skipped_and_named(command, tmp_path):
    frame = runs().assign(name=[f"run{n}" for n in range(len(SIZES))])
    clean = symcount.fit_loss(frame.drop([2, 5, 7]))
    frame.loc[[2, 5, 7], "loss"] = [np.nan, np.inf, 10.8]
    fitted = symcount.fit_loss(frame)
    assert fitted.skipped == ["row 2 (run2)", "row 5 (run5)", "row 7 (run7), with a loss of 10.8"]
    assert fitted.law == clean.law
    frame.to_csv(tmp_path / "runs.csv", index=False)
    done = command("solve", "--runs", tmp_path / "runs.csv")
    assert done.status == 0
    assert "Skipped 3 runs that diverged: line 4 (run2)" in done.out


def test_iso_flop_curves_are_lowest_at_the_optimum():
    fitted = symcount.fit_loss(runs(), 1e22)
    (axes,) = fitted.plot().axes
    params, loss = [line for line in axes.lines if len(line.get_xdata()) > 20][-1].get_data()
    assert params[np.argmin(loss)] == pytest.approx(fitted.optimum.params)
    assert len(axes.collections[0].get_offsets()) == len(SIZES)


def test_efficientnets_compound_rule_from_phi_0():
    stages = {f"L{n}": f"ceil({own}*1.2**phi)" for n, own in enumerate((1, 2, 2, 3, 3, 4, 1), 1)}
    family = symcount.load("efficientnet_b0").at(stages, alpha="1.1**phi")
    frame = family.sweep({"phi": [0, 1]}).to_pandas()
    assert list(frame.params) == [5_288_548, 9_109_994]  # torchvision's B0 and B2
