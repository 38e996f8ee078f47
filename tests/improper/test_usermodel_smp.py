"""SMP for a user's model, against closed forms, literal refits and the built-in estimators."""

import pickle
from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpyro import sample
from scipy import optimize, special, stats
from sklearn.model_selection import cross_val_score

from condmodel.errors import FitError, InputError
from condmodel.jaxenv import compilations
from improper import SMP, SMPClassifier, SMPRegressor
from tests.usermodels import LABELS, QUERIES, RESPONSES, X, binary, counts, flat, gaussian, logistic, poisson

PLAIN = {"fit_intercept": False, "standardize": False}
least_squares = partial(gaussian, scale=None)


@settings(max_examples=10)
@given(seed=st.integers(0, 1000), n=st.integers(1, 32), reach=st.sampled_from([1, 10, 1e6]))
def test_logistic_is_the_built_in(seed, n, reach):
    x, y = binary(n, 2, seed)
    queries = np.vstack([reach * binary(4, 2, seed + 1)[0], [0, 0]])
    own = SMP(logistic).fit(x, y)
    built_in = SMPClassifier(lam=1 / (8 * (n + 1)), classes=[0, 1], tol=1e-8, **PLAIN).fit(x, y)
    np.testing.assert_allclose(own.predict_log_proba(queries), built_in.predict_log_proba(queries), atol=1e-5)
    np.testing.assert_allclose(own.leverage(queries), built_in.leverage(queries), atol=1e-5)
    np.testing.assert_allclose(
        own.virtual_fits(queries)["coef"], built_in.virtual_fits(queries).coef, atol=1e-4
    )


def test_labels_pickle_cross_validation_and_no_recompiling():
    words = np.array(["no", "yes"])
    smp = SMP(logistic, classes=["no", "yes"]).fit(X, words[LABELS])
    expected = smp.predict_proba(QUERIES)
    before = compilations()
    np.testing.assert_array_equal(SMP(logistic).fit(X, LABELS).predict_proba(QUERIES), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(smp)).predict_proba(QUERIES), expected)
    assert smp.predict(QUERIES)[0] == "yes"
    assert (cross_val_score(SMP(logistic), *binary(30, 2), cv=3) < 0).all()
    assert compilations() == before


@pytest.mark.parametrize("support", [None, np.linspace(-50, 50, 81)])
def test_flat_gaussian_is_equation_31(support):
    smp = SMP(least_squares, support=support).fit(X, RESPONSES)
    law, exact = smp.predict_dist(QUERIES), stats.norm([1.691111, -2.026420], np.sqrt([1.96, 45.871355]))
    y = np.array([[1.5, 0], [-3.3, 12]])
    np.testing.assert_allclose([law.mean, law.variance], [exact.mean(), exact.var()], atol=1e-5)
    np.testing.assert_allclose(law.log_prob(y), exact.logpdf(y), atol=1e-5)
    np.testing.assert_allclose(law.cdf(y), exact.cdf(y), atol=1e-6)
    np.testing.assert_allclose(law.icdf([0.01, 0.7]), exact.ppf([0.01, 0.7]), atol=1e-5)
    assert stats.kstest(exact.cdf(law.sample(0, (500,))).ravel(), "uniform").pvalue > 1e-3
    built_in = SMPRegressor(lam=0, noise_scale=1, **PLAIN).fit(X, RESPONSES)
    np.testing.assert_allclose(smp.leverage(QUERIES), built_in.leverage(QUERIES), atol=1e-5)
    np.testing.assert_allclose(
        smp.virtual_fits(QUERIES, y)["coef"], built_in.virtual_fits(QUERIES, y).coef, atol=1e-5
    )


@pytest.mark.parametrize("support", [None, range(36)])
def test_poisson_against_literal_refits_with_no_jacobian(support):
    x, y = counts()
    query, values = 0.8, np.arange(36)

    def log_numerator(value):
        xs, ys = np.append(x, query), np.append(y, value if support else min(value, 17))  # past 2 (max + 1)

        def base(slope):
            """The mode of the Gamma posterior given the slope."""
            return (ys.sum() + 1) / (np.exp(slope * xs).sum() + 1)

        slope = optimize.brentq(lambda s: xs @ (ys - base(s) * np.exp(s * xs)) - 4 * s, -9, 9, xtol=1e-14)
        prior = stats.gamma(2).logpdf(base(slope)) + stats.norm(0, 0.5).logpdf(slope)
        return stats.poisson(base(slope) * np.exp(slope * query)).logpmf(value) + prior / len(ys)

    exact = special.log_softmax([log_numerator(value) for value in values])
    law = SMP(poisson, support=support).fit(x, y).predict_dist([[query]])
    np.testing.assert_allclose(law.log_prob(values[:, None])[:, 0], exact, atol=1e-5)
    assert law.mean == pytest.approx(np.exp(exact) @ values)
    assert law.icdf(0.9) == np.searchsorted(np.exp(exact).cumsum(), 0.9)
    np.testing.assert_allclose(law.cdf(values[:, None] + 0.5)[:, 0], np.exp(exact).cumsum(), atol=1e-5)
    assert (law.log_prob([[-1], [0.5]]) == -np.inf).all()
    assert np.isfinite(law.log_prob(36)) == (support is None)


@pytest.mark.parametrize("y", [[0, 0, 1, 1, 2], [0, 0, 0, 1, 1], [2, 2, 2, 2, 2]])
def test_categorical_is_laplaces_rule_even_on_the_boundary(y):
    def model(X, y=None):
        sample("y", dist.Categorical(sample("p", dist.Dirichlet(jnp.ones(3)))), obs=y)

    expected = (np.bincount(y, minlength=3) + 1) / 8
    np.testing.assert_allclose(SMP(model).fit(X, y).predict_proba(QUERIES[:1])[0], expected, rtol=1e-5)


def test_virtual_fits_find_the_lower_of_two_minima():
    def model(X, y=None):
        sample("y", dist.Cauchy(sample("loc", dist.Normal(0, 10)), 0.1), obs=y)

    smp = SMP(model, support=np.linspace(-9, 9, 99)).fit(X[:4], [-1, -1, 1, 1])
    np.testing.assert_allclose(smp.virtual_fits(QUERIES, [-1, 1])["loc"], [-1, 1], atol=0.01)
    with pytest.raises(FitError, match="cuts off"):
        smp.predict(QUERIES[:1])


@pytest.mark.parametrize("n", [8, 30])
@pytest.mark.parametrize("support", [None, np.linspace(-30, 30, 31)])
def test_a_refitted_noise_scale_has_no_normaliser(n, support):
    x = binary(n, 2)[0]
    model = partial(gaussian, scale=None, noise=flat(support=dist.constraints.positive))
    smp = SMP(model, support=support).fit(x, np.random.default_rng(1).normal(size=n))
    with pytest.raises(FitError, match="diverges"):
        smp.predict_dist([[0.1, 0.1]])


def test_a_support_that_is_too_short_or_too_coarse():
    for grid, side in ((np.linspace(-10, 50, 61), "below"), (np.linspace(-50, 20, 61), "above")):
        with pytest.raises(FitError, match=f"cuts off mass {side}"):
            SMP(least_squares, support=grid).fit(X, RESPONSES).predict_dist(QUERIES)
    with pytest.raises(FitError, match="too coarse"):
        SMP(least_squares, support=np.linspace(-100, 100, 11)).fit(X, RESPONSES).predict_dist(QUERIES)
    for values, side in ((range(8), "above"), (range(1, 40), "below")):
        with pytest.raises(FitError, match=f"cuts off mass {side}"):
            SMP(poisson, support=values).fit(*counts()).predict_dist([[0.5]])


def test_no_finite_minimiser():
    x, y = binary(30, 2)
    smp = SMP(partial(logistic, scale=None))
    for rows, labels in ((x, x[:, 0] > 0), (x[:, [0, 0]], y)):
        with pytest.raises(FitError, match="no single finite maximum"):
            smp.fit(rows, labels)
    small, large = (smp.fit(x * unit, y).predict_proba(QUERIES * unit) for unit in (1e-3, 1e6))
    np.testing.assert_allclose(small, large, atol=1e-5)


@pytest.mark.parametrize(
    ("smp", "y", "message"),
    [
        (SMP("model.py"), RESPONSES, "must be a NumPyro function"),
        (SMP(least_squares, support=[0, 1]), RESPONSES, "must be a grid"),
        (SMP(least_squares, support=[np.nan] * 20), RESPONSES, "finite numbers"),
        (SMP(least_squares, support=range(10**12)), RESPONSES, "past the limit"),
        (SMP(logistic, support=[1]), LABELS, "must be all of"),
        (SMP(logistic), np.arange(5), "Only binary"),
        (SMP(least_squares), list("abbaa"), "list them in `classes`"),
        (SMP(logistic, classes=[0, 1, 2]), LABELS, "lists 3 labels"),
        (SMP(logistic, tol=0), LABELS, "tol"),
        (SMP(least_squares), RESPONSES * np.nan, "NaN"),
    ],
)
def test_bad_input(smp, y, message):
    with pytest.raises(InputError, match=message):
        smp.fit(X, y)


def test_a_heavy_tailed_fit_moves_to_a_far_virtual_point_when_that_is_lower():
    def student(X, y=None):
        sample("y", dist.StudentT(4, X[:, 0] * sample("slope", dist.Normal(0, 3)), 0.5), obs=y)

    rng = np.random.default_rng(0)
    x = rng.normal(size=30)
    y = x + 0.5 * rng.standard_t(4, 30)
    query, responses, slopes = 40.0, np.linspace(0, 80, 41), np.linspace(-1, 3, 40_001)
    sample_fit = stats.t.logpdf(y[:, None], 4, x[:, None] * slopes, 0.5).sum(axis=0) - slopes**2 / 18
    best = slopes[np.argmax(sample_fit + stats.t.logpdf(responses[:, None], 4, query * slopes, 0.5), axis=1)]
    smp = SMP(student, support=np.linspace(-200, 200, 11)).fit(x[:, None], y)
    found = smp.virtual_fits([[query]], responses[:, None])["slope"][:, 0]
    np.testing.assert_allclose(found, best, atol=1e-4)


def test_a_refitted_dispersion_against_literal_refits():
    def model(X, y=None):
        rate, shape = jnp.exp(sample("b", dist.Normal(0, 2))), sample("shape", dist.Gamma(2, 0.5))
        sample("y", dist.NegativeBinomial2(rate, shape), obs=y)

    def log_prob(z, k):
        return stats.nbinom.logpmf(k, np.exp(z[1]), special.expit(z[1] - z[0]))

    def log_prior(z):
        return -(z[0] ** 2) / 8 + z[1] - np.exp(z[1]) / 2

    def refit(k):
        loss = lambda z: -log_prob(z, np.append(y, k)).sum() - log_prior(z)  # noqa: E731
        return optimize.minimize(loss, [1, 0], jac="3-point", tol=1e-8).x

    y, values = np.array([0, 1, 1, 2, 3, 3, 4, 7]), np.arange(600)
    fits = np.array([refit(k) for k in range(18)])[np.minimum(values, 17)].T  # 17 is past twice 7 + 1
    exact = special.softmax(log_prob(fits, values) + log_prior(fits) / 9)
    smp = SMP(model).fit(np.ones((8, 1)), y)
    law = smp.predict_dist([[1]])
    np.testing.assert_allclose(law.log_prob(values[::13, None])[:, 0], np.log(exact[::13]), atol=1e-4)
    assert law.mean == pytest.approx(exact @ values, rel=1e-4)


def test_a_mean_that_the_far_tail_decides_is_not_given():
    def model(X, y=None):
        sample("y", dist.LogNormal(0, sample("scale", dist.HalfNormal(2.0))), obs=y)

    smp = SMP(model).fit(np.ones((4, 1)), [0.5, 0.8, 1.5, 3])
    with pytest.warns(UserWarning, match="medians"):
        assert smp.predict([[1]]) == pytest.approx(1, abs=1e-3)  # log y is symmetric about 0
