import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

from condmodel.errors import FitError, InputError
from improper import SMPRegressor

PLAIN = {"fit_intercept": False, "standardize": False}
FAMILIES = [("poisson", 1.0), ("negative-binomial", 0.7)]


def law_at(eta, family, scale):
    mean = np.exp(eta)
    return stats.poisson(mean) if family == "poisson" else stats.nbinom(scale**-2, 1 / (1 + scale**2 * mean))


def literal(X, y, x, counts, lam, family, scale, offset=0.0):
    """The log numerators of (34), each from its own refit. The last offset is the query's."""
    rows, size, theta, terms = np.vstack([X, x]), scale**-2, np.zeros(X.shape[1]), []
    for count in counts:
        z = np.append(y, count)

        def objective(theta, z=z):
            eta = rows @ theta + offset
            if family == "poisson":
                loss, slope = np.exp(eta) - z * eta, np.exp(eta) - z
            else:
                loss = (z + size) * np.logaddexp(eta, np.log(size)) - z * eta
                slope = (z + size) * special.expit(eta - np.log(size)) - z
            return loss.mean() + lam * theta @ theta, rows.T @ slope / len(z) + 2 * lam * theta

        theta = optimize.minimize(objective, theta, jac=True).x
        theta = optimize.root(lambda theta, objective=objective: objective(theta)[1], theta, tol=1e-14).x
        terms.append(law_at((rows @ theta + offset)[-1], family, scale).logpmf(count) - lam * theta @ theta)
    return np.array(terms)


def sample(rng, n, d, level=0.0):
    X = rng.normal(size=(n, d))
    return X, rng.poisson(np.exp(level + 0.5 * X[:, 0]) * rng.gamma(3, 1 / 3, n))


def test_the_worked_values():
    X = np.array([[1, 0.5], [-1, 0.25], [0.5, -1], [2, 1], [-0.5, -0.5]])
    model = SMPRegressor(0.05, family="poisson", max_count=40, **PLAIN).fit(X, [3, 0, 1, 6, 1])
    law = model.predict_dist([[1, 1], [-3, 2]])
    np.testing.assert_allclose(np.exp(law.log_prob(0)), [0.081316, 0.186157], atol=1e-6)
    np.testing.assert_allclose(law.mean, [4.83665, 12.35809], atol=2e-5)
    assert (law.log_prob(41) == -np.inf).all()


@pytest.mark.parametrize(("family", "scale"), FAMILIES)
@settings(derandomize=True, max_examples=8, deadline=None, database=None)
@given(
    seed=st.integers(0, 999),
    n=st.sampled_from([3, 12, 200]),
    d=st.sampled_from([1, 3, 8]),
    lam=st.sampled_from([1e-4, 1e-2, 1.0]),
    far=st.sampled_from([0.0, 0.3, 1.0, 5.0]),
)
def test_the_path_gives_what_literal_refits_give(family, scale, seed, n, d, lam, far):
    rng = np.random.default_rng(seed)
    (X, y), x, offset = sample(rng, n, d), far * rng.normal(size=d), rng.normal(size=n + 1) / 2
    model = SMPRegressor(lam, noise_scale=scale, family=family, max_count=70, **PLAIN).fit(
        X, y, offset=offset[:-1]
    )
    counts = np.arange(71)
    terms = literal(X, y, x, counts, lam, family, scale, offset)
    law, logs = model.predict_dist([x], offset[-1:]), terms - special.logsumexp(terms)
    np.testing.assert_allclose(law.log_prob(counts), logs, rtol=5e-6, atol=5e-6)
    np.testing.assert_allclose(law.cdf(counts), np.exp(logs).cumsum(), atol=5e-6)
    assert model.leverage([x], offset[-1:]) == pytest.approx(special.logsumexp(terms), abs=5e-6)
    fit = model.virtual_fits([x], 9, offset[-1:]).coef[0]
    assert law_at(fit @ x + offset[-1], family, scale).logpmf(9) - lam * fit @ fit == pytest.approx(
        terms[9], abs=1e-6
    )


@pytest.mark.parametrize(("family", "scale"), FAMILIES)
@pytest.mark.parametrize("level", [0.0, 5.0])
def test_the_default_law_is_whole_and_gives_every_count_a_chance(family, scale, level):
    rng = np.random.default_rng(0)
    X, y = sample(rng, 25, 3, level)
    law = SMPRegressor(family=family).fit(X, y).predict_dist([[0, 0, 0], [1, -2, 1], [2, 5, -4]])
    counts = np.arange(law.last.max() + 50)[:, None]
    masses = np.exp(law.log_prob(counts))
    np.testing.assert_allclose(masses.sum(axis=0), 1, atol=1e-6)
    np.testing.assert_allclose(law.mean, (masses * counts).sum(axis=0), rtol=1e-6)
    np.testing.assert_allclose(law.variance, (masses * (counts - law.mean) ** 2).sum(axis=0), rtol=1e-5)
    levels = np.array([[0.025], [0.2], [0.5], [0.975]])
    np.testing.assert_array_equal(law.icdf(levels), (masses.cumsum(axis=0) < levels[..., None]).sum(axis=1))
    assert np.isfinite(law.log_prob(1000 * y.max())).all()
    assert (law.log_prob([[-1], [0.5]]) == -np.inf).all()


@pytest.mark.parametrize(("family", "scale"), FAMILIES)
def test_a_weight_counts_as_copies_and_the_exposure_has_no_unit(family, scale):
    rng = np.random.default_rng(1)
    (X, y), weights, offset = sample(rng, 30, 2), rng.integers(1, 4, 30), rng.normal(size=30)
    copies, model = np.repeat(np.arange(30), weights), SMPRegressor(family=family)
    weighted = model.fit(X, y, weights, offset).predict_dist(X, offset).log_prob(y)
    repeated = (
        model.fit(X[copies], y[copies], offset=offset[copies] + 9).predict_dist(X, offset + 9).log_prob(y)
    )
    np.testing.assert_allclose(weighted, repeated, atol=1e-4)


def test_a_query_with_a_far_larger_exposure_gets_its_rate():
    rng = np.random.default_rng(2)
    X, y = rng.normal(size=(400, 1)), rng.poisson(3, 400)
    law = SMPRegressor(family="poisson").fit(X, y, offset=np.zeros(400)).predict_dist([[0.0]], np.log([1e5]))
    assert law.icdf(0.001) < 3e5 < law.icdf(0.999) < 2e6


@pytest.mark.parametrize(("family", "dispersion"), [("poisson", 0.0), ("negative-binomial", 0.5)])
@pytest.mark.parametrize(("n", "d"), [(12, 2), (30, 20), (200, 5)])
def test_intervals_cover_on_a_right_model(family, dispersion, n, d):
    rng, covered = np.random.default_rng(0), []
    for _ in range(12):
        X = rng.normal(size=(n + 30, d))
        mean = np.exp(3 + X @ rng.normal(size=d) / (2 * d) ** 0.5)
        y = rng.poisson(mean * (rng.gamma(1 / dispersion, dispersion, len(X)) if dispersion else 1))
        low, high = SMPRegressor(family=family).fit(X[:n], y[:n]).predict_dist(X[n:]).icdf([[0.025], [0.975]])
        covered.append(np.mean((low <= y[n:]) & (y[n:] <= high)))
    assert np.mean(covered) > 0.92 - 2 * stats.sem(covered)


def test_all_zeros_predict_mostly_zero():
    law = SMPRegressor(family="poisson").fit(np.arange(20.0)[:, None], np.zeros(20)).predict_dist([[9.0]])
    assert 0.9 < np.exp(law.log_prob(0)) < 1


@pytest.mark.parametrize(
    ("keywords", "y", "error", "message"),
    [
        ({"max_count": 2}, [1, 0, 3], InputError, "y reaches 3"),
        ({"max_count": 2.5}, [1, 0, 2], InputError, "whole number"),
        ({}, [1, -1, 2], InputError, "negative count"),
        ({}, [1, 0.5, 2], InputError, "fractional count"),
        ({}, [1, 1e12, 2], InputError, "past the limit"),
        ({"lam": 0}, [0, 0, 4], FitError, "counts are all 0"),
    ],
)
def test_bad_input_is_named(keywords, y, error, message):
    with pytest.raises(error, match=message):
        SMPRegressor(family="poisson", **keywords).fit([[0.0], [1.0], [2.0]], y)


def test_poisson_coefficients_are_covered_under_overdispersion():
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        X = rng.normal(size=(150, 1))
        y = rng.poisson(np.exp(2 + 0.3 * X[:, 0]) * rng.gamma(2, 0.5, 150))
        slope = SMPRegressor(1e-6, family="poisson").fit(X, y).summary().iloc[-1]
        covered.append(slope["lower"] < 0.3 < slope["upper"])
    assert np.mean(covered) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 100)
    assert "overdispersion" in slope["interval"]
