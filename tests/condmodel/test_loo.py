"""Leave-one-out of the estimators themselves, against literal refits, and ArviZ's predictive groups."""

import arviz as az
import numpy as np
import pytest
from scipy import special, stats

from bayesmix import ProgressiveMixtureClassifier, ProgressiveMixtureRegressor
from improper import SMP, SMPClassifier
from tests.usermodels import binary, counts, poisson

PLAIN = {"fit_intercept": False, "standardize": False}


def pointwise(result):
    return np.asarray(result["loo_i" if az.__version__.startswith("0.") else "elpd_i"])


def literal(estimator, x, y):
    fits = (estimator.fit(np.delete(x, j, axis=0), np.delete(y, j)) for j in range(len(y)))
    return np.array([fit.predict_dist(x[[j]]).log_prob(y[j])[0] for j, fit in enumerate(fits)])


def test_smp_of_a_users_model():
    x, y = counts(8)
    np.testing.assert_allclose(pointwise(SMP(poisson).loo(x, y)), literal(SMP(poisson), x, y), atol=2e-5)


@pytest.mark.parametrize(("order", "start"), [("given", 0), ("average", 0), ("average", 1)])
def test_the_mixture_against_quadrature(order, start):
    """Every subset of the other rows is listed, with its weight in the mixture."""
    (x, y), theta, n = binary(9, 1), np.linspace(-6, 6, 241), 9
    log_lik = stats.logistic.logcdf((2 * y - 1)[:, None] * x * theta)
    masks = np.arange(2 ** (n - 1))[:, None] >> np.arange(n - 1) & 1
    sizes = masks.sum(axis=1)
    weights = (np.diff(masks) <= 0).all(axis=1) if order == "given" else 1 / special.comb(n - 1, sizes)
    weights = weights * (sizes >= start * (n - 1))
    posteriors = [
        special.softmax(masks @ np.delete(log_lik, j, axis=0) - theta**2 / 2, axis=1) for j in range(n)
    ]
    exact = np.log([weights @ posteriors[j] @ np.exp(log_lik[j]) / weights.sum() for j in range(n)])
    mixture = ProgressiveMixtureClassifier(1.0, order, start, random_state=0, **PLAIN)
    # A density's relative spread over draws is under 0.6, and at least a thousand of them count.
    np.testing.assert_allclose(pointwise(mixture.loo(x, y)), exact, atol=4 * 0.6 / np.sqrt(1000))


def test_an_outlier_is_refitted():
    x = np.random.default_rng(0).normal(size=(8, 1))
    y = x[:, 0] + np.append(np.zeros(7), 15)
    mixture = ProgressiveMixtureRegressor(1.0, "given", 1, noise_scale=1.0, random_state=0, **PLAIN)
    precision = 1 + np.sum(x[:7] ** 2)
    exact = stats.norm(x[7, 0] * (x[:7, 0] @ y[:7]) / precision, np.sqrt(1 + x[7, 0] ** 2 / precision))
    assert pointwise(mixture.loo(x, y))[7] == pytest.approx(exact.logpdf(y[7]), abs=1e-6)


def test_a_tuned_prior_has_not_seen_the_row():
    rng = np.random.default_rng(0)
    x, y, mixture = rng.normal(size=(12, 9)), rng.normal(size=12), ProgressiveMixtureRegressor(random_state=0)
    np.testing.assert_allclose(pointwise(mixture.loo(x, y)), literal(mixture, x, y), atol=1e-9)


def test_arviz_compares_it_with_a_posterior():
    x, y = binary(20, 1)
    posterior = ProgressiveMixtureClassifier(1.0, start=1, random_state=0, **PLAIN).fit(x, y).posterior()
    smp, theirs = SMPClassifier().loo(x, y), az.loo(posterior, pointwise=True)
    np.testing.assert_allclose(pointwise(smp), literal(SMPClassifier(), x, y))
    table = az.compare(
        {"smp": smp, "posterior": theirs}, **({} if az.__version__ < "1" else {"round_to": "none"})
    )
    assert table["dse"].max() == pytest.approx(np.sqrt(20) * np.std(pointwise(smp) - pointwise(theirs)))
    assert "elpd_loo" in str(smp)


def test_predictive_groups_are_in_the_users_units():
    x = np.random.default_rng(0).normal(size=(20, 1))
    y, offset = 500 + 3 * x[:, 0] + np.tile([-2, 2], 10), np.arange(20) * 50.0
    groups = (
        ProgressiveMixtureRegressor(noise_scale=2.0, random_state=0)
        .fit(x, y + offset, offset=offset)
        .posterior()
    )
    for name in ("posterior", "prior"):
        mean = groups[name]["intercept"].values[..., None] + groups[name]["coef"].values * x[:, 0]
        observed = groups["observed_data"]["y"].values
        noise = (groups[f"{name}_predictive"]["y"].values - mean - (observed - y)) / 2
        assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-3
