"""Each comparator against a computation that shares none of its quadrature."""

import itertools
import re

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

from compare.scenarios import build
from compare.scenarios.catalog import CATALOG
from compare.scenarios.designs import Design, Normal
from compare.scenarios.law import Law
from compare.scenarios.responses import Classification, Regression
from condmodel.errors import FitError, InputError

DESIGNS = ["gaussian", "correlated", "sphere", "rademacher", "leverage", "student"]
CASES = [
    *(
        (name, {})
        for name in CATALOG
        if not re.search("table|grunwald|audibert|experts|drift|adversarial", name)
    ),
    ("grunwald", {"d": 6}),
    ("grunwald-control", {"d": 3, "rescale": True}),
    *(
        (name, {"design": d})
        for name in ("logistic-link", "logistic-nonlinear", "softmax-noise")
        for d in DESIGNS
    ),
    *(("logistic-nonlinear", {"d": d}) for d in (1, 2, 3)),
    ("logistic-noise", {"design": "rademacher", "d": 20, "decay": 1.0}),
    ("logistic-separable", {"design": "correlated", "d": 30, "decay": 1.0}),
    ("softmax-noise", {"classes": 5, "d": 2}),
    ("softmax-noise", {"classes": 4, "d": 6, "design": "correlated"}),
    ("linear-nonlinear", {"design": "correlated"}),
    ("linear", {"design": "correlated", "ball": 0.4}),
    ("logistic", {"design": "correlated", "ball": 0.7}),
    ("softmax", {"design": "rademacher", "ball": 1.0}),
    ("logistic-noise", {"ball": 50.0}),
]


def assert_is_stationary(law: Law, rows: int = 200_000) -> None:
    """On simulated pairs the score has mean zero, or points straight out of a ball that binds."""
    X, y = law.sample(rows, np.random.default_rng(0))
    theta = law.theta_star.reshape(law.d, -1)
    scores = (X[:, :, None] * law.family.gradient(X @ theta, y)[:, None, :]).reshape(rows, -1)
    if law.ball is not None and np.linalg.norm(theta) > law.ball * (1 - 1e-9):
        assert np.linalg.norm(theta) == pytest.approx(law.ball)
        outward = scores @ theta.ravel() / law.ball**2
        assert outward.mean() > -4.5 * stats.sem(outward)
        scores = scores - np.outer(outward, theta.ravel())
    assert (np.abs(scores.mean(axis=0)) <= 4.5 * stats.sem(scores) + 1e-12).all()


@pytest.mark.parametrize(("name", "parameters"), CASES, ids=str)
def test_the_comparator_minimises_the_risk_of_simulated_pairs(name, parameters):
    assert_is_stationary(build(name, **parameters).at(100))


@pytest.mark.parametrize(
    ("parameters", "probability"),
    [
        ({"flip": 0.1}, lambda u: 0.1 + 0.8 * special.expit(2 * u)),
        ({"flip": 0.05, "norm": 100.0}, lambda u: 0.05 + 0.9 * special.expit(100 * u)),
        ({"link": "probit"}, lambda u: special.ndtr(2 * u)),
        ({"link": "cloglog"}, lambda u: 1 - np.exp(-np.exp(2 * u))),
        ({"link": "cauchit"}, lambda u: stats.cauchy.cdf(2 * u)),
        ({"link": "step", "flip": 0.2}, lambda u: 0.8 if u > 0 else 0.2),
    ],
)
@pytest.mark.parametrize("design", ["gaussian", "sphere"])
def test_single_index_comparators_match_adaptive_quadrature(design, parameters, probability):
    edge = 10 if design == "gaussian" else np.sqrt(5)

    def score(slope):
        def integrand(u):
            density = np.exp(-(u**2) / 2) if design == "gaussian" else 1 - u**2 / 5
            return density * u * (probability(u) - special.expit(slope * u))

        return integrate.quad(integrand, -edge, edge, points=[-0.1, 0, 0.1])[0]

    law = build("logistic", design=design, **parameters).at(10)
    np.testing.assert_allclose(law.theta_star, optimize.brentq(score, 0.1, 10) / np.sqrt(5), rtol=1e-6)


def test_the_curved_boundary_matches_a_gauss_hermite_product_rule():
    nodes, weights = np.polynomial.hermite_e.hermegauss(150)
    mean = special.expit(2 * nodes[:, None] + nodes**2 - 1) @ weights / weights.sum()
    slope = optimize.brentq(lambda s: weights @ (nodes * (mean - special.expit(s * nodes))), 0.1, 10)
    law = build("logistic-nonlinear", design="gaussian", d=9).at(10)
    np.testing.assert_allclose(law.theta_star, slope / 3, rtol=1e-4)


@pytest.mark.parametrize("name", ["logistic-nonlinear", "logistic-separable", "softmax-noise"])
def test_rademacher_comparators_match_a_fit_on_every_corner(name):
    law = build(name, design="rademacher", d=6).at(10)
    X = np.array(list(itertools.product([-1.0, 1.0], repeat=6)))
    probs = law.truth(X).probs

    def risk(theta):
        return -(probs * law.family.log_probs(X @ theta.reshape(6, -1))).sum(axis=1).mean()

    ball = {"type": "ineq", "fun": lambda theta: (law.ball or 100) ** 2 - theta @ theta}
    best = optimize.minimize(risk, np.zeros(law.theta_star.size), constraints=ball, tol=1e-14)
    assert risk(law.theta_star) == pytest.approx(best.fun, abs=1e-10)


def test_a_users_own_mean_needs_no_directions():
    """By Stein's lemma, the best slope for sin x is E cos X."""
    law = Law(Normal(4), Regression(lambda X: np.sin(X[:, 0]) + X[:, 1] * X[:, 2]))
    np.testing.assert_allclose(law.theta_star, [np.exp(-0.5), 0, 0, 0], atol=3e-3)


def test_a_users_own_design_needs_only_a_sampler():
    class Cube(Design):
        d = 3

        def sample(self, n, rng):
            return rng.random((n, 3))

    law = Law(Cube(), Regression(lambda X: X[:, 0] ** 2))
    np.testing.assert_allclose(law.design.second_moment, 1 / 4 + np.eye(3) / 12, atol=3e-3)
    assert pytest.approx(1, abs=3e-3) == law.R
    assert_is_stationary(law, 50_000)


def test_an_integral_in_too_many_dimensions_is_refused():
    with pytest.raises(InputError, match="few directions"):
        _ = Law(Normal(1000), Regression(lambda X: np.sin(X[:, 0]))).theta_star


@pytest.mark.parametrize("d", [4, 5])
def test_a_ball_may_be_wider_than_rounding_can_use(d):
    law = build("logistic-separable", design="rademacher", d=d, ball=1000.0).at(10)
    X, _ = law.points(100, np.random.default_rng(0))
    np.testing.assert_allclose(law.comparator(X).probs, law.truth(X).probs, atol=1e-15)


def test_a_separable_law_has_no_comparator_without_a_ball():
    response = Classification(lambda t: (t[:, 0] > 0) * 1.0, directions=np.eye(3)[:, :1])
    with pytest.raises(FitError, match="ball"):
        _ = Law(Normal(3), response).theta_star
    np.testing.assert_allclose(Law(Normal(3), response, ball=7.0).theta_star, [7, 0, 0], atol=1e-9)
