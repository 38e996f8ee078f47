from itertools import chain

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from compare.report import costs, findings, ranking
from compare.report.verdicts import by_size
from tests.compare.report.planted import Planted, around, cell

seeded = settings(derandomize=True, max_examples=40, deadline=None, database=None)


def verdicts(*cells):
    return ranking.standings(Planted(cells)).set_index("method")["verdict"].to_dict()


def headlines(*cells):
    results = Planted(cells)
    ranked = ranking.standings(results)
    pairs = ranking.comparisons(results, ranked)
    return "\n".join(chain(*findings.headlines(ranked, pairs, costs.break_even(ranked)).values()))


def test_holm_steps_down_and_stops_at_the_first_acceptance():
    assert ranking.holm(np.array([0.04, 0.001, 0.03, 0.016])).tolist() == [False, True, False, True]


@pytest.mark.parametrize("seed", range(6))
def test_one_pair_is_a_paired_t_test(seed):
    first, second = np.random.default_rng(seed).normal(size=(2, 8)) + np.array([[1.0], [0.0]])
    differ = stats.ttest_rel(first, second).pvalue < 0.05
    assert set(verdicts(cell("a", first), cell("b", second)).values()) == (
        {"best", "behind"} if differ else {"tied"}
    )


def test_pairing_sees_a_gap_that_the_error_bars_hide():
    shared = around(1, spread=1)
    found = verdicts(
        cell("a", shared), cell("b", shared + around(0.01, seed=1)), cell("c", around(1.02, 1, seed=2))
    )
    assert found == {"a": "tied", "b": "behind", "c": "tied"}


def test_equal_methods_tie_in_every_one_of_many_settings():
    rng = np.random.default_rng(0)
    results = Planted(cell(f"m{k}", rng.normal(size=10), n=n) for n in range(1, 31) for k in range(6))
    pairs = results.paired()
    assert (pairs["difference"] > 2.3 * pairs["difference_se"]).sum() > 10
    assert set(ranking.standings(results)["verdict"]) == {"tied"}


def test_rounding_error_is_a_tie_and_a_constant_gap_is_not():
    found = verdicts(cell("a", [1.0] * 5), cell("b", [1 + 1e-13] * 5), cell("c", [1.5] * 5))
    assert found == {"a": "tied", "b": "tied", "c": "behind"}


def test_only_finite_means_with_a_variance_are_ranked():
    found = verdicts(
        *(cell(status, around(0), mean_status=status) for status in ("infinite", "undefined", "no-variance")),
        cell("failing", [*around(0), np.nan]),
        cell("once", [0.0]),
        cell("a", around(1)),
        cell("b", around(2)),
    )
    assert [method for method, verdict in found.items() if verdict != "unranked"] == ["a", "b"]


def test_methods_that_learn_the_noise_are_ranked_apart():
    cells = [cell("smp", around(0.1)), cell("ridge", around(0.2))]
    cells += [
        cell(name, around(mean), learns_noise=True)
        for name, mean in (("smp-auto", -2.8), ("ridge-auto", -2.9))
    ]
    assert verdicts(*cells) == {"smp": "best", "ridge": "behind", "smp-auto": "behind", "ridge-auto": "best"}
    _, learnt = by_size(ranking.standings(Planted(cells)))
    assert "KL to the truth is 0.1000 ± 0.0013 for ridge-auto, against 3.1000 ± 0.0013 for smp" in learnt


def test_the_findings_say_where_our_methods_lose():
    text = headlines(
        cell("smp", around(0.5), bound=0.25),
        cell("mixture", around(0.2), told_b=True, fit_seconds=0.5, predict_seconds=1e-4, mc_flag=True),
        cell("ridge", around(0.1)),
        cell("smp", around(-0.3), "other"),
        cell("mixture", around(-0.3, seed=1), "other", fit_seconds=0.5, predict_seconds=0.1),
    )
    assert (
        "smp loses in 1 of 2 settings. It is furthest behind on law at n = 100, where ridge is better by 0.4"
        in text
    )
    assert "mixture loses in 1 of 2 settings" in text
    assert "mixture has the lower risk in 1 (by 0.3" in text
    assert "they tie in 1" in text
    assert "after 550,000 queries; in 1 of 2 settings the mixture is never the cheaper" in text
    assert "above the bound in 1" in text
    assert "no user of real data knows: mixture." in text
    assert "Monte Carlo error adds more than one standard error to the risk of mixture in 1 case" in text


def test_a_sweep_loses_only_where_all_its_values_do():
    swept = {"method_name": "smp", "method_group": "smp"}
    cells = [cell(f"smp {lam}", around(lam), method_sweep={"lam": lam}, **swept) for lam in (0.1, 0.9)]
    assert "Never clearly beaten: smp (lam swept)." in headlines(*cells, cell("ridge", around(0.5)))


@seeded
@given(st.integers(-50, 50), st.integers(-5, 5))
def test_the_crossing_agrees_with_counting_queries(extra_fit, saving):
    when, threshold = costs.crossing(extra_fit + 0.5, saving)
    queries = np.arange(1, 100)
    stated = {
        "always": queries > 0,
        "never": queries < 0,
        "above": queries > threshold,
        "below": queries < threshold,
    }
    assert (stated[when] == (extra_fit + 0.5 < queries * saving)).all()


def test_a_mixture_is_timed_against_its_like_on_its_own_processor():
    names = ["smp-calibrated", "smp-auto", "smp", "mixture", "mixture-auto"]
    cells = [*(cell(name, around(0)) for name in names), cell("mixture-full", around(0), processor="Q")]
    table = costs.break_even(Planted(cells).summary())
    assert table[["method", "method_smp"]].to_numpy().tolist() == [
        ["mixture", "smp"],
        ["mixture-auto", "smp-auto"],
    ]


@seeded
@given(st.lists(st.tuples(st.integers(1, 5), st.integers(-3, 3)), min_size=1, max_size=6, unique=True))
def test_the_front_is_what_nothing_dominates(points):
    results = Planted(cell(str(point), [point[1]] * 2, fit_seconds=point[0]) for point in points)
    expected = [not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points) for p in points]
    assert costs.on_front(ranking.measured(results)).tolist() == expected
