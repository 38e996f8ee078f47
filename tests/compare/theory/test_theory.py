import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from compare import theory
from compare.scenarios import build, designs
from compare.scenarios.finite import Rademacher
from condmodel.errors import InputError

ELLIPTICAL = [
    designs.Normal(3, 0.7),
    designs.Sphere(5),
    designs.Leverage(3, 0.1, 3.0),
    designs.Student(3, 12.0),
]


def assert_agree(estimate, value):
    assert 0 < estimate.se < 0.05 * value
    assert abs(estimate.value - value) < 4.5 * estimate.se


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 999), d=st.integers(1, 6), extra=st.integers(1, 20))
def test_leverage_is_its_definition_in_any_units(seed, d, extra):
    rng = np.random.default_rng(seed)
    rows, units = rng.standard_normal((d + extra + 1, d)), 10.0 ** rng.integers(-9, 9, d)
    expected = np.diag(rows @ np.linalg.solve(rows.T @ rows, rows.T))
    np.testing.assert_allclose(theory.leverage(rows * units), expected)
    np.testing.assert_allclose(theory.leverage(rows[1:] * units, rows[0] * units), expected[0])


def test_leverage_is_one_outside_the_span():
    X = np.outer([1.0, 2, 3], [1, 2])
    np.testing.assert_allclose(theory.leverage(X, [[1, 2], [1, 0], [0, 0]]), [1 / 15, 1, 0])


@pytest.mark.parametrize("form", ["trace", "leverage"])
def test_both_forms_of_the_minimax_risk_give_the_gaussian_value(form):
    design = designs.Normal(4, 0.9)
    assert theory.minimax_risk(design, 25, 3.0) == (9 * 4 / 20, 0)
    assert_agree(theory.minimax_risk(design, 25, 3.0, form=form, replicates=4000), 9 * 4 / 20)


def test_the_minimax_kl_risk():
    design = designs.Normal(4)
    exact = -stats.beta(21 / 2, 4 / 2).expect(np.log) / 2
    assert theory.minimax_kl_risk(design, 24).value == pytest.approx(exact)
    assert_agree(theory.minimax_kl_risk(design, 24, replicates=2000), exact)
    assert theory.minimax_kl_upper_bound(design, 24).value == pytest.approx(np.log(23 / 19) / 2)


@pytest.mark.parametrize(
    ("design", "n"),
    [
        (Rademacher(3), 1000),
        (designs.HalfZero(2), 1000),
        (np.vander(np.arange(50.0), 2), 40),
        (designs.Sphere(5), 4),
    ],
)
def test_degenerate_designs_and_short_samples_have_infinite_minimax_risk(design, n):
    assert theory.minimax_risk(design, n).value == theory.minimax_kl_risk(design, n).value == np.inf


def test_missing_moments_are_not_estimated():
    assert theory.minimax_risk(designs.Sphere(5), 6).value == np.inf
    assert np.isnan(theory.minimax_risk(designs.Sphere(5), 8).se)
    assert theory.minimax_risk(designs.Sphere(1), 3).value == pytest.approx(1 / 3)


def test_the_resolvent_and_its_limit():
    assert theory.resolvent_lower_bound(20, 5, 0.1) < 1.19
    assert theory.resolvent_trace(designs.Normal(5), 20, 0.1).value == pytest.approx(1.19, abs=0.02)
    ratio, lam = 0.3, 0.2
    low, high = (1 - ratio**0.5) ** 2, (1 + ratio**0.5) ** 2
    limit = integrate.quad(
        lambda x: ((high - x) * (x - low)) ** 0.5 / (2 * np.pi * ratio * x * (x + lam)), low, high
    )
    assert theory.marchenko_pastur(ratio, lam) == pytest.approx(limit[0])
    assert theory.resolvent_lower_bound(10**8, 3 * 10**7, lam) == pytest.approx(limit[0])


def test_the_smallest_eigenvalue_follows_edelmans_law():
    """For a Gaussian design with n = d + 1, n·λ_min is exponential with mean 2/d."""
    values = theory.smallest_eigenvalues(designs.Normal(4, 0.5), 5, replicates=5000)
    assert stats.kstest(5 * values, stats.expon(scale=2 / 4).cdf).pvalue > 1e-4


@pytest.mark.parametrize("design", ELLIPTICAL, ids=str)
def test_the_constants_of_elliptical_designs_match_simulation(design):
    X = design.sample(400_000, np.random.default_rng(0)) @ design.whitener
    assert_agree(theory.Estimate.of(X[:, 0] ** 4), theory.directional_kurtosis(design))
    norms = theory.Estimate.of((X**2).mean(axis=1) ** 2)
    assert theory.norm_kurtosis(design) == pytest.approx(norms.value, abs=4.5 * norms.se + 1e-12)
    assert_agree(theory.Estimate.of((np.abs(X[:, 0]) < 0.03) / 0.03), theory.small_ball(design).c)


def test_the_kurtoses_of_a_matrix():
    assert theory.norm_kurtosis(np.eye(7)) == pytest.approx(1)
    assert theory.directional_kurtosis(np.eye(7)) == pytest.approx(7)
    corners, _ = Rademacher(5).points(32, np.random.default_rng(0))
    assert theory.directional_kurtosis(corners) == pytest.approx(theory.directional_kurtosis(Rademacher(5)))
    assert theory.directional_kurtosis(designs.Student(3, 4.0)) == np.inf
    assert theory.small_ball(corners) is None


def test_theorem_3_and_its_assumptions():
    c4e10 = (2 / np.pi) ** 2 * np.exp(10)
    assert theory.well_specified_bounds(designs.Normal(2), 29) is None
    assert theory.well_specified_bounds(Rademacher(2), 100) is None
    assert theory.well_specified_bounds(designs.Normal(2), 100) == pytest.approx(
        (0.02, 0.02 * (1 + 1.12 * c4e10))
    )
    assert theory.lower_tail_upper_bound(11, 2, 1e-6, theory.small_ball(designs.Normal(2))) is None
    upper = theory.lower_tail_upper_bound(12, 2, 1e-6, theory.small_ball(designs.Normal(2)))
    assert upper == pytest.approx((3e-6 * c4e10) ** 2)

    law = build("linear", d=2, noise_scale=3.0).at(100)
    remainder = 276 * (28 * c4e10) ** 2 * np.sqrt(3 * 3 * 81 * 2) * 0.02**1.5
    assert theory.misspecified_bound(law, 100) == pytest.approx((9 * 0.02, remainder), rel=1e-2)
    assert theory.misspecified_bound(law, 95) is None
    assert theory.misspecified_bound(build("linear-student", df=4).at(100), 100) is None
    assert_agree(theory.least_squares_risk(law, 100, replicates=2000), 9 * 2 / 97)


@pytest.mark.parametrize(
    "call",
    [
        lambda: theory.leverage([[1.0, np.nan]]),
        lambda: theory.leverage([["a", "b"]]),
        lambda: theory.leverage(np.eye(2), [1, 2, 3]),
        lambda: theory.minimax_risk(designs.Sphere(2), 10.5),
        lambda: theory.minimax_risk(designs.Sphere(2), 10, replicates=1),
        lambda: theory.minimax_risk(designs.Sphere(2), 10**12),
        lambda: theory.resolvent_trace(designs.Sphere(2), 10, 0.0),
        lambda: theory.least_squares_risk(build("logistic").at(9), 9),
        lambda: designs.Student(3, 2.0),
        lambda: designs.Normal(0),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(InputError):
        call()
