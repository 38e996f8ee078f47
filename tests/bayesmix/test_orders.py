"""The default mixture: its average over orders, its independence of the seed, and its tails."""

from itertools import combinations
from types import SimpleNamespace

import arviz as az
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, log_expit, logsumexp, softmax
from scipy.stats import binom, norm

from bayesmix import ProgressiveMixtureClassifier, ProgressiveMixtureRegressor
from bayesmix.sampler.design import _next_design
from bayesmix.sampler.strata import first_strata
from condmodel.prefixes import deal
from tests.bayesmix import exact

EQUATIONS = {"fit_intercept": False, "standardize": False}


@given(st.integers(1, 60).flatmap(lambda n: st.tuples(st.just(n), st.lists(st.integers(0, n), min_size=1))))
def test_dealt_sets_have_their_sizes_and_use_the_rows_evenly(case):
    n, sizes = case
    masks = np.array(list(deal(np.array(sizes), n, np.random.default_rng(0))))
    assert masks.sum(axis=1).tolist() == sizes
    assert np.ptp(masks.cumsum(axis=0), axis=1).max() <= 1


def test_each_dealt_set_is_uniform():
    rng = np.random.default_rng(0)
    last = np.array([list(deal(np.array([3, 3, 2]), 4, rng))[-1] for _ in range(3000)])
    shares = np.unique(last, axis=0, return_counts=True)[1] / 3000
    assert len(shares) == 6 and np.abs(shares - 1 / 6).max() < 4 * np.sqrt(5 / 36 / 3000)


def test_the_error_from_the_orders_is_measured():
    """With one constant column, the number of ones among i random rows is hypergeometric."""
    n, ones = 40, 28
    theta, log_prior = exact.prior_grid(1, 2.0)
    theta, p = theta[:, 0], 0
    for i in range(n + 1):
        k = np.arange(i + 1)[:, None]
        posteriors = softmax(log_prior + k * log_expit(theta) + (i - k) * log_expit(-theta), axis=1)
        chances = softmax(binom.logpmf(k, ones, 0.5) + binom.logpmf(i - k, n - ones, 0.5))
        p += chances[:, 0] @ posteriors @ expit(theta) / (n + 1)
    X, y = np.ones((n, 1)), np.arange(n) < ones
    fits = [ProgressiveMixtureClassifier(2.0, random_state=seed, **EQUATIONS).fit(X, y) for seed in range(20)]
    true = np.array([exact.class_kl(np.array([[1 - p, p]]), fit.predict_dist(X[:1])) for fit in fits])
    stated = np.mean([fit.diagnostics_.mc_kl for fit in fits])
    assert true.mean() < 1.5 * stated + 3 * true.std() / np.sqrt(20)
    assert np.mean(true > fits[0].diagnostics_.tolerance) <= 0.1


@pytest.mark.parametrize("estimator", [ProgressiveMixtureClassifier, ProgressiveMixtureRegressor])
def test_seeds_agree_within_the_tolerance(estimator):
    X, y = exact.gaussian_sample(120, 6)
    y = y > 0 if estimator is ProgressiveMixtureClassifier else y
    fits = [estimator(random_state=seed).fit(X, y) for seed in range(5)]
    values = fits[0].predict_dist(X).sample(0, (4,))
    logs = np.array([fit.predict_dist(X).log_prob(values) for fit in fits])
    assert logs.var(axis=0, ddof=1).mean() / 2 < fits[0].diagnostics_.tolerance


def normal_log_density(X, y, sets, x, values, tau, log_sigma, log_prior):
    """log of the mean over `sets` of p(y, value) / p(y), from the joint normal law of the responses."""
    logs = []
    for rows in map(list, sets):
        both = np.vstack([X[rows], x])
        root = np.linalg.cholesky(
            tau**2 * both @ both.T + np.exp(2 * log_sigma)[:, None, None] * np.eye(len(both))
        )
        white = np.linalg.solve(root, np.vstack([np.tile(y[rows, None], len(values)), values]))
        terms = norm.logpdf(white) - np.log(np.diagonal(root, axis1=1, axis2=2))[..., None]
        seen = log_prior[:, None] + terms[:, :-1].sum(axis=1)
        logs.append(logsumexp(seen + terms[:, -1], axis=0) - logsumexp(seen, axis=0))
    return logsumexp(logs, axis=0) - np.log(len(logs))


@pytest.mark.parametrize("noise_scale", [0.3, "auto"])
@pytest.mark.parametrize(("order", "n", "start"), [("given", 40, 0), ("given", 40, 1), ("average", 6, 0)])
def test_the_far_tails_match_quadrature(noise_scale, order, n, start):
    X, y = exact.gaussian_sample(n, 2, noise=0.3)
    settings = {"noise_scale": noise_scale, "order": order, "start": start, "random_state": 0}
    fitted = ProgressiveMixtureRegressor(1.0, **settings, **EQUATIONS).fit(X, y)
    log_sigma, log_prior = np.log([0.3]), np.zeros(1)
    if noise_scale == "auto":
        _, median, deviation = fitted.target_.constants
        s = np.arange(-4, 12, 0.04)
        log_sigma, log_prior = np.log(median) + s, norm.logpdf(s, scale=deviation)
    values = np.array([0.5, -4, 10, 30, -1000])
    for x in ([0.0, 0.0], [1.0, -2.0], [40.0, 5.0]):
        sets = [
            [range(i)] if order == "given" else combinations(range(n), i) for i in range(start * n, n + 1)
        ]
        each = [normal_log_density(X, y, some, x, values, 1.0, log_sigma, log_prior) for some in sets]
        expected = logsumexp(each, axis=0) - np.log(len(each))
        found = fitted.predict_dist([x]).log_prob(values[:, None])[:, 0]
        # A tail rests on the first few prefixes, whose rows are a sample: allow a quarter of a nat.
        np.testing.assert_allclose(found, expected, atol=0.01 if start else 0.25)


@pytest.mark.parametrize("order", ["given", "average"])
def test_a_far_query_keeps_the_chance_that_the_first_posteriors_give(order):
    """All rows are alike, so every order has the same posteriors. Far out, P(0) is the mass of θ < 0."""
    n = 3000
    theta, log_prior = exact.prior_grid(1, 3.0)
    posteriors = softmax(log_prior + np.arange(n + 1)[:, None] * log_expit(theta[:, 0]), axis=1)
    expected = np.log(posteriors.mean(axis=0) @ (theta[:, 0] < 0))
    for seed in range(3):
        model = ProgressiveMixtureClassifier(3.0, order, classes=[0, 1], random_state=seed, **EQUATIONS)
        found = model.fit(np.ones((n, 1)), np.ones(n, int)).predict_log_proba([[1e6]])[0, 0]
        assert found == pytest.approx(expected, abs=0.4)


def test_a_far_query_rules_out_none_of_many_classes():
    """The prior alone gives each class 1/(C (n + 1))."""
    x = np.linspace(-2, 2, 100)[:, None]
    fitted = ProgressiveMixtureClassifier(random_state=0, mc_tol=0.05).fit(x, np.arange(100) // 5)
    assert fitted.predict_log_proba([[1e5], [-1e5]]).min() > np.log(1 / 20 / 101) - 1


def test_arviz_pairs_the_rows_of_two_posteriors():
    X, y = exact.logistic_sample(80, 2, size=3)
    fits = [ProgressiveMixtureClassifier(tau, random_state=k).fit(X, y) for k, tau in enumerate((0.2, 2.0))]
    posteriors = {str(k): fit.posterior() for k, fit in enumerate(fits)}
    labelled = [each.log_likelihood["y"].sortby("row").values.reshape(-1, 80) for each in posteriors.values()]
    left_out = [-logsumexp(-table, axis=0) for table in labelled]
    assert az.compare(posteriors)["dse"].max() == pytest.approx(
        np.sqrt(80 * np.var(np.subtract(*left_out))), rel=0.05
    )


@given(st.floats(1.01, 30), st.integers(1, 12), st.integers(0, 2**32 - 1))
def test_a_refined_design_weighs_every_prefix_alike(excess, count, seed):
    """Whether its strata are replaced, or kept and run again."""
    n, strata = 50, first_strata(0, 50, 3, count, 8, averaged=True)
    within, between = excess * np.random.default_rng(seed).dirichlet(np.ones(2 * len(strata))).reshape(2, -1)
    plan = _next_design(SimpleNamespace(summarised=False), strata, within, between, 1.0, 200_000, True)
    weights = np.zeros(n + 1)
    for stratum in (each for kept, new in plan for each in (kept, *new) if each):
        weights[stratum.low : stratum.high] += stratum.weight / (stratum.high - stratum.low)
    assert any(change.new for change in plan)
    np.testing.assert_allclose(weights, 1 / (n + 1))


def test_a_design_just_short_of_its_goal_keeps_its_chains():
    strata = first_strata(0, 50, 3, 8, 8, averaged=True)
    errors = np.full(len(strata), 0.7 / len(strata))
    plan = _next_design(SimpleNamespace(summarised=False), strata, errors, errors, 1.0, 200_000, True)
    assert all(change.kept for change in plan) and sum(len(change.new) for change in plan) <= 2 * len(strata)
