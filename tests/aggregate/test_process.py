"""The Gaussian processes, against literal refits, finite differences and quadrature."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import multivariate_normal, norm

from aggregate import probit, process
from aggregate.columns import Training, Viewer
from aggregate.posterior import Exact, LowRank


def sample(n=30, groups=None, seed=0):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=n), rng.lognormal(size=n), rng.integers(2, size=n)])
    columns = Viewer.fit(X)
    return Training(columns, columns(X), groups, rng), np.sin(2 * X[:, 0]) + 0.3 * rng.normal(size=n)


def some_theta(name, training, y):
    prior = process.prior_of(process.RECIPES[name], training, process.Numbers(y[None]))
    return prior, 0.5 * np.random.default_rng(1).normal(size=prior.dimension)


@pytest.mark.parametrize(
    ("name", "groups", "by_features"),
    [("kernel", None, False), ("kernel", np.arange(30) % 7, False), ("additive", None, True)],
)
def test_slopes_are_those_of_the_marginal_likelihood(name, groups, by_features):
    training, y = sample(groups=groups)
    prior, theta = some_theta(name, training, y)
    views = training.views

    def evidence(theta):
        covariance = prior.at(theta)
        K = Exact(covariance, views, groups).K + covariance.noise_variance * np.eye(len(y))
        return multivariate_normal.logpdf(y, cov=K)

    system = LowRank(prior.at(theta), views, views) if by_features else Exact(prior.at(theta), views, groups)
    solutions = process.condition(system, process.Numbers(y[None]))[0]
    numeric = [(evidence(theta + h) - evidence(theta - h)) / 2e-5 for h in 1e-5 * np.eye(len(theta))]
    np.testing.assert_allclose(prior.pulled_back(system.slopes(solutions, y[None])), numeric, atol=1e-4)


@pytest.mark.parametrize("groups", [None, np.arange(30) % 7])
@pytest.mark.parametrize("anchors", [None, 12])
def test_left_out_laws_are_those_of_literal_refits(groups, anchors):
    training, y = sample(groups=groups)
    prior, theta = some_theta("kernel", training, y)
    views, noise = training.views, np.linspace(0.05, 0.5, 30)

    def system(rows):
        if anchors:
            return LowRank(prior.at(theta), views[rows], views[:anchors])
        return Exact(prior.at(theta), views[rows], None if groups is None else groups[rows])

    left_out = system(slice(None)).solve(y[None], noise, groups)[1]
    units = np.arange(30) if groups is None else groups
    for out in units == np.unique(units)[:, None]:
        rest = system(~out)
        literal = rest.basis.predict([rest.solve(y[None, ~out], noise[~out])[0]], views[out])
        np.testing.assert_allclose(np.array(left_out)[..., out], literal, atol=1e-6)


def test_low_rank_through_every_row_is_exact():
    training, y = sample()
    prior, theta = some_theta("kernel", training, y)
    views, queries = training.views, sample(seed=5)[0].views
    found = [
        system.basis.predict([system.solve(y[None], np.full(30, 0.1))[0]], queries)
        for system in (Exact(prior.at(theta), views, None), LowRank(prior.at(theta), views, views))
    ]
    np.testing.assert_allclose(*found, atol=1e-5)


@pytest.mark.parametrize("groups", [None, np.arange(30) % 7])
def test_a_left_out_prediction_has_not_seen_its_row_even_through_the_scales(groups):
    training, y = sample(groups=groups)
    changed = np.arange(30) == 0 if groups is None else groups == 0

    def left_out(y):
        seeded = replace(training, rng=np.random.default_rng(0))
        return np.array(process.fit(process.RECIPES["kernel"], seeded, process.Numbers(y[None]))[1])

    before, after = left_out(y), left_out(y + 3 * changed)
    np.testing.assert_allclose(before[..., changed], after[..., changed], atol=1e-8)
    assert np.abs(before - after).max() > 0.1


@pytest.mark.parametrize("latents", [1, 4])
def test_the_probit_sites_match_the_moments_of_quadrature(latents):
    mean, variance = np.array([0.3, -1.0, 1.2, 0.1])[:latents], np.array([0.5, 2.0, 1.0, 0.7])[:latents]
    scale = np.sqrt(1 + variance)

    def log_prob(m):
        if latents == 1:
            return norm.logcdf(-m[0] / scale[0])
        return np.log(
            quad(lambda t: norm.pdf(t, m[0], scale[0]) * norm.cdf(t, m[1:], scale[1:]).prod(), -20, 20)[0]
        )

    labels = probit.ProbitLabels.of(np.array([0]), max(2, latents))
    for _ in range(40):
        labels = labels.updated(mean[:, None], variance[:, None])
    precision = 1 / variance + 1 / labels.noise[:, 0]
    matched = (mean / variance + (labels.targets / labels.noise)[:, 0]) / precision
    up, down = (np.array([log_prob(mean + side * h) for h in 1e-3 * np.eye(latents)]) for side in (1, -1))
    np.testing.assert_allclose(matched, mean + variance * (up - down) / 2e-3, atol=2e-3)
    second = (up + down - 2 * log_prob(mean)) / 1e-6
    np.testing.assert_allclose(1 / precision, variance + variance**2 * second, atol=2e-3)
