import numpy as np
import pytest

from compare.verify.check import Case, Check


@pytest.mark.parametrize(
    ("relation", "measured", "se", "stated", "extra", "verdict"),
    [
        ("≤", 1.0, 0.1, 2.0, {}, "holds"),
        ("≤", 1.9, 0.1, 2.0, {}, "undecided"),
        ("≤", 2.5, 0.1, 2.0, {}, "violated"),
        ("≤", 2.0, 0.0, 2.0, {}, "holds"),
        ("≤", 0.1, 0.0, 2.0, {"trivial": 1.0}, "vacuous"),
        ("≤", 3.0, 0.0, 2.0, {"trivial": 1.0}, "violated"),
        ("≤", 1.0, 0.0, np.inf, {}, "vacuous"),
        ("≤", np.inf, 0.0, 1.0, {}, "violated"),
        ("≤", np.nan, 0.0, 1.0, {}, "undecided"),
        ("≥", 1.0, 0.1, 2.0, {}, "violated"),
        ("≥", 3.0, 0.1, 2.0, {}, "holds"),
        ("≥", 1.0, np.nan, 0.5, {}, "undecided"),
        ("≥", 1.0, 0.1, -2.0, {"trivial": 0.0}, "vacuous"),
        ("=", 2.1, 0.05, 2.0, {}, "holds"),
        ("=", 2.1, 1.0, 2.0, {}, "undecided"),
        ("=", 2.1, 0.01, 2.0, {}, "violated"),
        ("=", 1.9, 0.01, 2.0, {}, "violated"),
        ("=", 2.1, 0.01, 2.0, {"tolerance": 0.1}, "holds"),
        ("=", np.nan, 0.0, 2.0, {}, "undecided"),
    ],
)
def test_the_verdict_of_a_case(relation, measured, se, stated, extra, verdict):
    assert Case("s", 1, measured, se, stated, **extra).verdict(relation) == verdict


def test_an_event_that_was_never_seen_confirms_only_a_bound_within_reach():
    never = np.zeros(10_000, dtype=bool)
    assert Case.frequency("s", 1, never, 0.01).verdict("≤") == "holds"
    assert Case.frequency("s", 1, never, 1e-6).verdict("≤") == "undecided"
    assert Case.frequency("s", 1, never, 0.01).verdict("≥") == "violated"


def test_a_quantiles_interval_covers_it_and_is_open_when_draws_are_few():
    values = np.random.default_rng(0).random(10_000)
    case = Case.quantile("s", 1, values, 0.2, 0.2)
    assert case.limits[0] < 0.2 < case.limits[1] and case.se == pytest.approx(0.004, rel=0.4)
    assert Case.quantile("s", 1, values[:10], 0.2, 0.2).limits[0] == -np.inf


def test_one_violated_case_decides_a_statement():
    cases = tuple(Case("s", x, x, 0.0, 2.5) for x in (1, 2, 3))
    check = Check("A", "(1)", "claim", "none", "≤", cases, "x", "y")
    assert (check.verdict, check.decisive.x) == ("violated", 3)
    check = Check("A", "(1)", "claim", "none", "≤", cases[:2], "x", "y")
    assert (check.verdict, check.decisive.x) == ("holds", 2)
