"""Counts, a family that bayesmix has never heard of, weights, offsets and groups."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, log_expit, logsumexp, softmax

from bayesmix import ProgressiveMixtureClassifier, ProgressiveMixtureRegressor
from bayesmix.targets.drawn import DrawnMixture
from compare import plots
from compare.baselines import ExactMixtureRegressor
from condmodel.families import FAMILIES, Family, NegativeBinomial, Poisson, softplus
from condmodel.families.standard import ScipyLaw
from tests.bayesmix import exact
from tests.bayesmix.exact import PLAIN

VALUES = np.arange(60)[:, None]


def counts(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X, offset = rng.standard_normal((n, d)), rng.uniform(0, 1, n)
    return X, rng.poisson(np.exp(offset + 0.5 * X[:, 0]) * rng.gamma(4, 0.25, n)), offset


def negative_binomial(y, eta, scale):
    return stats.nbinom.logpmf(y, scale**-2, 1 / (1 + scale**2 * np.exp(eta)))


def kl(log_exact, log_found):
    gap = log_found - log_exact
    return np.mean(np.sum(np.exp(log_exact) * (np.expm1(gap) - gap), axis=0))


def test_poisson_with_weights_and_offsets_matches_quadrature():
    X, y, offset = counts(30, 2)
    weights = np.resize([0.5, 1, 2.0], 30)
    model = ProgressiveMixtureRegressor(0.7, family="poisson", random_state=0, **PLAIN)
    law = model.fit(X, y, sample_weight=weights, offset=offset).predict_dist(X[:4], offset=offset[:4])
    theta = np.stack(np.meshgrid(*[np.linspace(-4, 4, 121)] * 2), axis=-1).reshape(-1, 2)
    mean = np.exp(X @ theta.T + offset[:, None])
    log_lik = weights[:, None] * stats.poisson.logpmf(y[:, None], mean)
    mass = exact.mixed_weights(-np.sum(theta**2, axis=1) / (2 * 0.7**2), log_lik)
    expected = np.log(stats.poisson.pmf(VALUES[..., None], mean[:4]) @ mass)
    assert kl(expected, law.log_prob(VALUES)) < 2 * model.diagnostics_.tolerance  # at 4 rows of the 30
    table = model.posterior(draws=100).log_likelihood["y"].mean(("chain", "draw"))
    last = softmax(log_lik.sum(axis=0) - np.sum(theta**2, axis=1) / (2 * 0.7**2))
    np.testing.assert_allclose(table, log_lik @ last, rtol=0.1)
    along = model.path(X[:4], prefixes=[30], offset=offset[:4])["predictive_mean"][0]
    deviation = np.sqrt(mean[:4] ** 2 @ last - (mean[:4] @ last) ** 2)
    assert (np.abs(along - mean[:4] @ last) < 4 * deviation / np.sqrt(100)).all()  # 400 draws, worth over 100
    with pytest.raises(ValueError, match="offset"):
        model.path(X[:4], prefixes=[30])


def test_averaged_poisson_keeps_its_tails():
    x, y = np.array([1.0, -0.5, 0.3, 0.8, -1.2]), np.array([3, 0, 1, 6, 1])
    model = ProgressiveMixtureRegressor(1.5, family="poisson", random_state=0, **PLAIN | {"order": "average"})
    theta = np.linspace(-14, 14, 28_001)
    log_lik = stats.poisson.logpmf(y[:, None], np.exp(x[:, None] * theta))
    sets = [[list(rows) for rows in combinations(range(5), i)] for i in range(6)]
    each = [[softmax(log_lik[rows].sum(axis=0) - theta**2 / 4.5) for rows in some] for some in sets]
    mass = np.mean([np.mean(some, axis=0) for some in each], axis=0)
    values = np.array([[0], [3], [1000], [20_000]])
    expected = logsumexp(stats.poisson.logpmf(values, np.exp(theta)), axis=1, b=mass)
    found = model.fit(x[:, None], y).predict_dist([[1.0]]).log_prob(values)[:, 0]
    np.testing.assert_allclose(found[:2], expected[:2], atol=4 * np.sqrt(2 * model.diagnostics_.tolerance))
    # The prior's share of the far tail is exact. Here the one row with a count of 0 adds half as much again.
    prior = logsumexp(stats.poisson.logpmf(values, np.exp(theta)), axis=1, b=each[0][0] / 6)
    assert (found > prior - 1e-4).all() and np.abs(found - expected).max() < np.log(2)


def test_a_sampled_dispersion_matches_quadrature():
    X, y, offset = counts(30, 1)
    model = ProgressiveMixtureRegressor(0.7, family="negative-binomial", random_state=0, **PLAIN)
    law = model.fit(X, y, offset=offset).predict_dist(X[:6], offset=offset[:6])
    _, median, deviation = model.target_.constants
    theta, s = (each.ravel() for each in np.meshgrid(np.linspace(-4, 4, 101), np.linspace(-5, 5, 31)))
    eta, scale = X * theta + offset[:, None], median * np.exp(deviation * s)
    mass = exact.mixed_weights(
        -(theta**2) / (2 * 0.7**2) - s**2 / 2, negative_binomial(y[:, None], eta, scale)
    )
    expected = logsumexp(negative_binomial(VALUES[..., None], eta[:6], scale), axis=2, b=mass)
    assert kl(expected, law.log_prob(VALUES)) < 2 * model.diagnostics_.tolerance
    assert list(model.path(prefixes=[30]).data_vars) == ["coef", "sigma"]


@pytest.mark.parametrize("family", [Poisson(), NegativeBinomial(np.array([0.1, 0.5, 1.2, 0.3]))])
def test_a_count_law_with_normal_predictors_is_consistent(family):
    loc, spread = np.array([[0.5, 2.0, -1.0, 4.0]]), np.array([[0.0, 0.1, 2.5, 0.6]])
    weights, grid = np.array([0.4, 0.3, 0.1, 0.2]), np.linspace(-9, 14, 9001)[:, None]
    law = DrawnMixture(family, np.zeros((1, 1)), np.zeros(1), lambda Z: (loc, spread), weights)
    eta, mass = loc + spread * grid, softmax(-(grid[:, 0] ** 2) / 2)
    y = np.append(np.arange(150), 5000)
    expected = np.array([mass @ np.exp(family.log_prob(eta[..., None], value)) @ weights for value in y])
    np.testing.assert_allclose(law.log_prob(y[:, None])[:, 0], np.log(expected), atol=1e-4)
    below = expected[:150].cumsum()
    np.testing.assert_allclose(law.cdf(y[:150, None] + 0.5)[:, 0], below, atol=2e-5)
    levels = np.array([0, 0.1, 0.6, 0.8, 0.95])
    assert law.icdf(levels[:, None])[:, 0].tolist() == np.searchsorted(below, levels).tolist()
    assert law.icdf(1) == np.inf and law.cdf([[-1], [np.inf]]).ravel().tolist() == [0, 1]
    assert (law.log_prob([[-1], [0.5], [np.inf]]) == -np.inf).all()
    mean, extra = np.exp(eta), 0 if family.scale is None else family.scale**2
    assert law.mean == pytest.approx(mass @ mean @ weights)
    assert law.variance == pytest.approx(mass @ (mean + (1 + extra) * mean**2) @ weights - law.mean**2)
    assert abs(np.mean(law.sample(0, (4000,)) <= 5) - below[5]) < 4 * 0.5 / np.sqrt(4000)


@pytest.mark.parametrize("family", [Poisson(), NegativeBinomial(0.4)])
@pytest.mark.parametrize("width", [0.3, 3, 60, 1000])
def test_a_table_of_counts_is_the_sum_over_the_draws(family, width):
    rng = np.random.default_rng(0)
    loc, weights, y = width * rng.standard_normal((2, 50)), rng.dirichlet(np.ones(50)), np.arange(300)
    law = DrawnMixture(family, np.zeros((2, 1)), np.zeros(2), lambda Z: (loc, 0 * loc), weights)
    with np.errstate(all="ignore"):
        terms = np.nan_to_num(family.log_prob(loc[..., None], y[:, None, None]), nan=-np.inf)
    np.testing.assert_allclose(law.log_prob(y[:, None]), logsumexp(terms, axis=2, b=weights), rtol=1e-9)
    blurred = replace(law, terms=lambda Z: (loc / width, np.resize([0, 0, 0.7], 50) * np.ones((2, 1))))
    np.testing.assert_allclose(blurred.log_prob(y[:20, None]), [blurred.log_prob(each) for each in y[:20]])


def test_no_regret_bound_is_drawn_for_counts():
    X, y, _ = counts(12, 1)
    model = ProgressiveMixtureRegressor(0.7, family="poisson", mc_tol=0.1, random_state=0, **PLAIN)
    (line,) = plots.regret(model.fit(X, y)).axes[0].lines
    assert line.get_label().startswith("regret")


def test_a_wide_prior_leaves_count_predictions_sensible():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((150, 3))
    mean = np.exp(1.5 + 0.5 * X[:, 0])
    model = ProgressiveMixtureRegressor(5.0, family="poisson", mc_tol=0.05, random_state=0)
    predicted, deviation = model.fit(X, rng.poisson(mean)).predict(X[:30], return_std=True)
    law = model.predict_dist(X[:30])
    assert law.mean.max() > 1e10
    assert np.abs(np.log(predicted / mean[:30])).max() < 4 * np.sqrt(12 / mean.sum())
    np.testing.assert_allclose(deviation, np.sqrt(predicted), rtol=0.2)
    assert np.median(law.icdf(0.95) - stats.poisson.ppf(0.95, mean[:30])) <= 2


@dataclass(frozen=True)
class LogisticNoise(Family):
    name, response = "logistic-noise", "real"

    def log_prob(self, eta, y, xp=np):
        return -softplus(y - eta[..., 0], xp) - softplus(eta[..., 0] - y, xp)

    def gradient(self, eta, y, xp=np):
        return xp.tanh((y[..., None] - eta) / 2)

    def curvature(self, eta, y=None, xp=np):
        return (1 / 3 + 0 * eta if y is None else (1 - self.gradient(eta, y, xp) ** 2) / 2)[..., None]

    def predictive(self, eta):
        return ScipyLaw(stats.logistic, {"loc": eta[:, 0]})


def test_a_new_family_needs_no_code_here(monkeypatch):
    monkeypatch.setitem(FAMILIES, "logistic-noise", LogisticNoise())
    X, y = exact.gaussian_sample(20, 1, noise=2)
    model = ProgressiveMixtureRegressor(1.0, family="logistic-noise", random_state=0, **PLAIN).fit(X, y)
    theta, log_prior = exact.prior_grid(1, 1.0)
    mass = exact.mixed_weights(log_prior, stats.logistic.logpdf(y[:, None], X @ theta.T))
    grid, law = np.arange(-12.0, 13)[:, None], model.predict_dist(X)
    expected = np.log(stats.logistic.pdf(grid[..., None], X @ theta.T) @ mass)
    assert kl(expected, law.log_prob(grid)) < model.diagnostics_.tolerance
    np.testing.assert_allclose(law.cdf(law.icdf(0.9)), 0.9)


@pytest.mark.parametrize("first_label", [0, 1])
def test_logistic_weights_and_offsets_match_quadrature(first_label):
    X, y = exact.logistic_sample(30, 1)
    y[0], weights, offset = first_label, np.resize([0.3, 1, 3.0], 30), np.linspace(-1, 2, 30)
    model = ProgressiveMixtureClassifier(2.0, random_state=0, **PLAIN)
    law = model.fit(X, y, sample_weight=weights, offset=offset).predict_dist(X, offset=offset)
    theta, log_prior = exact.prior_grid(1, 2.0)
    eta = X @ theta.T + offset[:, None]
    p = expit(eta) @ exact.mixed_weights(log_prior, weights[:, None] * log_expit((2 * y - 1)[:, None] * eta))
    assert exact.class_kl(np.column_stack([1 - p, p]), law) < model.diagnostics_.tolerance


def test_gaussian_weights_are_powers_on_the_rows():
    X, y = exact.gaussian_sample(12, 2)
    weights, settings = np.resize([0.3, 1, 4.0], 12), {"prior_scale": 1.5, "noise_scale": 1.0, **PLAIN}
    locs, scales, _ = exact.gaussian_mixture(X * np.sqrt(weights)[:, None], y * np.sqrt(weights), X, 1.5)
    expected = np.log(stats.norm.pdf(y, locs, scales).mean(axis=0))
    for model in ExactMixtureRegressor(**settings), ProgressiveMixtureRegressor(prefixes="all", **settings):
        np.testing.assert_allclose(
            model.fit(X, y, sample_weight=weights).predict_dist(X).log_prob(y), expected
        )
    last = ProgressiveMixtureRegressor(1.5, start=1, **PLAIN)
    copied = last.fit(X.repeat(3, axis=0), y.repeat(3)).predict_dist(X).log_prob(y)
    weighted = last.fit(X, y, sample_weight=np.full(12, 3)).predict_dist(X).log_prob(y)
    np.testing.assert_allclose(weighted, copied, atol=0.05)  # the priors of σ differ a little


@pytest.mark.parametrize("estimator", [ProgressiveMixtureClassifier, ProgressiveMixtureRegressor])
def test_repeated_subjects_count_once(estimator):
    rng = np.random.default_rng(0)
    X, y = exact.gaussian_sample(2040, 12, noise=2)
    y, subject = y > 0 if estimator is ProgressiveMixtureClassifier else y, np.arange(40).repeat(6)
    visits = X[subject] + 0.02 * rng.standard_normal((240, 12))
    model = estimator(mc_tol=0.02, random_state=0)
    once = model.fit(X[:40], y[:40]).predict_dist(X[40:]).log_prob(y[40:]).mean()
    grouped = model.fit(visits, y[subject], groups=subject).predict_dist(X[40:]).log_prob(y[40:]).mean()
    assert model.design_effect_ == pytest.approx(6, rel=0.02)
    assert grouped > once - 0.03
    assert model.fit(visits, y[subject]).predict_dist(X[40:]).log_prob(y[40:]).mean() < grouped - 0.03
