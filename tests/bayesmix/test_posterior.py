"""`posterior(i)`, `path()` and `regret()` of the built-in mixtures."""

import arviz as az
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.exceptions import NotFittedError

from bayesmix import ProgressiveMixtureClassifier, ProgressiveMixtureRegressor
from condmodel.errors import InputError
from condmodel.jaxenv import compilations
from tests.usermodels import binary

PLAIN = {"fit_intercept": False, "standardize": False}
SAMPLES = ("chain", "draw")


@pytest.fixture(scope="module")
def frame():
    x, y = binary(60, 2)
    return pd.DataFrame(x * [10, 0.01] + [50, 0], columns=["age", "dose"]), np.array(["no", "yes"])[y]


@pytest.fixture(scope="module")
def classifier(frame):
    return ProgressiveMixtureClassifier(random_state=0).fit(*frame)


@pytest.fixture(scope="module")
def regression():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 3))
    y = x @ [1, -2, 0] + 0.5 * rng.normal(size=150)
    return (
        x,
        y,
        ProgressiveMixtureRegressor(2.0, noise_scale=0.5, order="given", random_state=0, **PLAIN).fit(x, y),
    )


def conjugate(x, y):
    covariance = np.linalg.inv(x.T @ x / 0.25 + np.eye(x.shape[1]) / 4)
    return covariance @ x.T @ y / 0.25, covariance


def assert_conjugate(draws, x, y):
    """The first two moments, in Monte Carlo standard errors."""
    mean, covariance = conjugate(x, y)
    white = (draws["coef"] - mean) / np.sqrt(np.diag(covariance))
    for centred in (white, white**2 - 1):
        assert (np.abs(centred.mean(SAMPLES)) < 4 * az.mcse(centred.to_dataset(name="coef"))["coef"]).all()


def test_arviz_takes_it_as_it_is(classifier):
    matplotlib.use("Agg")
    data = classifier.posterior(40)
    summary = az.summary(data)
    assert list(summary.index) == ["coef[age]", "coef[dose]", "intercept"]
    assert (summary["ess_bulk"].astype(float) >= 1000).all() and data.posterior.sizes["chain"] == 4
    assert not data.sample_stats["diverging"].any()
    assert az.loo(data, pointwise=True).pareto_k.shape == (40,)
    for plot in (az.plot_trace, az.plot_forest, az.plot_energy):
        plot(data)
    plt.close("all")


def test_units_rows_and_labels_are_the_users(classifier, frame):
    data, rows = classifier.posterior(25), np.sort(classifier.order_[:25])
    np.testing.assert_array_equal(data.observed_data["y"], frame[1][rows])
    np.testing.assert_array_equal(data.log_likelihood["row"], rows)
    eta = (
        data.posterior["coef"].values @ frame[0].to_numpy()[rows].T
        + data.posterior["intercept"].values[..., None]
    )
    np.testing.assert_allclose(
        data.log_likelihood["y"], special.log_expit(np.where(frame[1][rows] == "yes", eta, -eta))
    )


def test_another_prefix_compiles_nothing_and_the_same_one_repeats(classifier):
    first = classifier.posterior(1)
    before = compilations()
    assert classifier.posterior().log_likelihood.sizes["row"] == 60
    assert len(az.summary(classifier.posterior(0))) == 3
    np.testing.assert_array_equal(
        classifier.posterior(np.int64(1)).posterior["coef"], first.posterior["coef"]
    )
    assert compilations() == before


@pytest.mark.parametrize("i", [0, 2, 150])
def test_gaussian_posteriors_are_conjugate(regression, i):
    x, y, mixture = regression
    assert_conjugate(mixture.posterior(i).posterior, x[:i], y[:i])


def test_path_and_its_predictives_are_conjugate(regression):
    x, y, mixture = regression
    path = mixture.path(x[:1], draws=800)
    assert path["coef"].dims == ("prefix", "draw", "feature") and path["prefix"].values[[0, -1]].tolist() == [
        0,
        150,
    ]
    error = 4 / np.sqrt(800 / 4)  # at least a quarter of the draws count
    for i in path["prefix"].values:
        mean, covariance = conjugate(x[:i], y[:i])
        here = path.sel(prefix=i, query=0)
        white = np.linalg.solve(np.linalg.cholesky(covariance), (here["coef"].values - mean).T)
        assert np.abs(white.mean(axis=1)).max() < error and np.abs(white.std(axis=1) - 1).max() < error
        law = stats.norm(x[0] @ mean, np.sqrt(0.25 + x[0] @ covariance @ x[0]))
        assert np.abs(law.cdf(here["predictive_quantile"]) - path["level"]).max() < error / 2


def test_cumulative_loss_is_minus_the_log_evidence(regression):
    x, y, mixture = regression
    table = mixture.regret().isel(prefix=slice(1, None))
    exact = [
        -stats.multivariate_normal(cov=4 * x[:i] @ x[:i].T + 0.25 * np.eye(i)).logpdf(y[:i])
        for i in table["prefix"].values
    ]
    # The first errors rest on three degrees of freedom, so the largest one is the yardstick.
    assert np.abs(table["log_loss"] - exact).max() < 4 * table["log_loss_se"].max() < 2
    best = -stats.norm(x @ conjugate(x, y)[0], 0.5).logpdf(y).sum()
    assert table["log_loss"][-1] - table["regret"][-1] == pytest.approx(best, abs=0.1)


def test_beyond_the_span_of_the_rows_the_posterior_is_the_prior():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(4, 12)), rng.normal(size=4)
    draws = (
        ProgressiveMixtureRegressor(2.0, noise_scale=0.5, random_state=0, **PLAIN)
        .fit(x, y)
        .posterior()
        .posterior
    )
    assert_conjugate(draws, x, y)


def test_sampled_sigma_and_the_offset_are_in_the_users_units(regression):
    x, y = regression[0], 1000 + 30 * regression[1]
    mixture = ProgressiveMixtureRegressor(random_state=0).fit(x, y)
    path = mixture.path(prefixes=[150]).isel(prefix=0)
    np.testing.assert_allclose(path["coef"].mean("draw"), [30, -60, 0], atol=4 * 15 / np.sqrt(150))
    np.testing.assert_allclose(
        [path[name].mean() for name in ("intercept", "sigma")], [1000, 15], atol=4 * 15 / np.sqrt(150)
    )


def test_softmax_coefficients_give_the_predictive(frame):
    y = np.array(["c", "a", "b"])[np.digitize(frame[0]["age"], [45, 55])]
    path = ProgressiveMixtureClassifier(random_state=0).fit(frame[0], y).path(frame[0][:3], prefixes=[30])
    assert path["coef"].dims == ("prefix", "draw", "feature", "label") and path[
        "label"
    ].values.tolist() == list("abc")
    logits = frame[0][:3].to_numpy() @ path["coef"].values + path["intercept"].values[:, :, None]
    np.testing.assert_allclose(special.softmax(logits, axis=-1).mean(axis=1), path["predictive_probability"])


def test_simulation_based_calibration():
    """With θ from the prior, its rank among posterior draws is uniform, and so is its likelihood's."""
    rng, ranks = np.random.default_rng(0), []
    settings = {"order": "given", "start": 1, "mc_tol": 1, "classes": [0, 1], "random_state": rng}
    for _ in range(60):
        theta, x = 2 * rng.normal(size=2), rng.normal(size=(128, 2))
        y = (rng.logistic(size=128) < x @ theta).astype(int)
        mixture = ProgressiveMixtureClassifier(2.0, **settings, **PLAIN).fit(x, y)
        for i in (3, 120):
            draws = mixture.posterior(i, draws=500, log_likelihood=False).posterior["coef"].values
            points = np.vstack([theta, draws[:, ::5].reshape(-1, 2)])
            log_lik = special.log_expit(points @ x[:i].T * (2 * y[:i] - 1)).sum(axis=1)
            statistics = np.column_stack([points, log_lik])
            ranks.append(np.mean(statistics[1:] < statistics[0], axis=0))
    ranks = np.reshape(ranks, (60, 6))
    # Folded ranks are uniform too, and show a posterior that is too narrow or too wide.
    assert stats.kstest(np.hstack([ranks, np.abs(2 * ranks - 1)]), "uniform", axis=0).pvalue.min() > 1e-3


@pytest.mark.parametrize("i", [-1, 61, 2.5, True, "last"])
def test_a_wrong_prefix(classifier, i):
    with pytest.raises(InputError, match=r"from 0 .* to 60"):
        classifier.posterior(i)


def test_other_misuse(classifier):
    for call in (lambda: classifier.posterior(draws=10**12), lambda: classifier.path(draws=0)):
        with pytest.raises(InputError, match="draws must be"):
            call()
    with pytest.raises(InputError, match="log_likelihood=False"):
        classifier.posterior(draws=10**7)
    with pytest.raises(NotFittedError):
        ProgressiveMixtureClassifier().posterior(0)
