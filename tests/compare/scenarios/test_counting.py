import numpy as np
import pytest
from scipy import integrate, optimize, stats

from compare.risk import Evaluation
from compare.scenarios import build
from condmodel.errors import InputError

NAMES = ["poisson", "poisson-overdispersed", "poisson-zeros"]


@pytest.mark.parametrize(("name", "extra"), list(zip(NAMES, [0.0, 1.0, 0.3 / 0.7], strict=True)))
def test_counts_have_the_stated_mean_and_variance(name, extra):
    law = build(name).at(10)
    X, y = law.sample(40_000, np.random.default_rng(0))
    mean = np.exp(X @ law.theta_star)
    for residual in (y - mean, (y - mean) ** 2 - mean - extra * mean**2):
        assert abs(residual.mean()) < 4 * stats.sem(residual)
    assert law.well_specified == (name == "poisson")


@pytest.mark.parametrize("name", NAMES)
def test_the_risk_of_a_poisson_law_has_its_closed_form(name):
    """Whatever the law around its mean m, Poisson(μ) loses m·log(m/μ) − m + μ more than Poisson(m)."""
    law, rng = build(name).at(10), np.random.default_rng(0)
    evaluation = Evaluation.draw(law, rng)
    eta = evaluation.X @ rng.normal(size=(5, 1)) / 3
    m, mu = np.exp(evaluation.X @ law.theta_star), np.exp(eta[:, 0])
    risk = evaluation.score(law.family.predictive(eta))
    assert risk.excess_risk == pytest.approx(evaluation.weights @ (m * np.log(m / mu) - m + mu), abs=1e-9)
    X, y = law.sample(40_000, rng)
    gaps = law.truth(X).log_prob(y) - stats.poisson.logpmf(y, np.exp(X @ law.theta_star))
    own = evaluation.score(evaluation.comparator).kl_to_truth
    assert abs(own - gaps.mean()) <= 5 * stats.sem(gaps) + 1e-9


def test_the_comparator_of_a_curved_mean_minimises_the_integral():
    """On the circle of radius √2, u'x = √2 cos t and v'x = √2 sin t."""
    law = build("poisson", d=2, curvature=0.5).at(10)

    def risk(b):
        def loss(t):
            along = np.sqrt(2) * np.cos(t)
            return np.exp(b * along) - b * along * np.exp(along + 0.5 * (2 * np.sin(t) ** 2 - 1))

        return integrate.quad(loss, 0, np.pi)[0]

    best = optimize.minimize_scalar(risk).x
    np.testing.assert_allclose(law.theta_star, best / np.sqrt(2), atol=1e-4)


def test_counts_without_a_mean_or_too_large_to_sum_are_refused():
    with pytest.raises(InputError, match="bounded design"):
        build("poisson", design="student")
    with pytest.raises(InputError, match="too many to sum"):
        Evaluation.draw(build("poisson", norm=8.0).at(10), np.random.default_rng(0)).score(None)
