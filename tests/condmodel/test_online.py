"""`online_loss` against literal refits, closed forms and quadrature."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit, logsumexp
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bayesmix import ProgressiveMixtureClassifier, ProgressiveMixtureRegressor
from compare.baselines import (
    ExactMixtureRegressor,
    LaplaceClassifier,
    LaplaceRegressor,
    MLEClassifier,
    RidgeClassifier,
    RidgeRegressor,
)
from compare.selection import NestedMixtureRegressor
from condmodel import online_loss
from condmodel.errors import InputError
from improper import SMP, SMPClassifier, SMPRegressor

PLAIN = {"fit_intercept": False, "standardize": False}


def draw(response, n=40, d=3, seed=0, signal=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    eta = signal * X @ rng.normal(size=(d, 3)) / np.sqrt(d)
    if response == "real":
        return X, eta[:, 0] + rng.normal(size=n)
    if response == "count":
        return X, rng.poisson(np.exp(eta[:, 0]))
    return X, np.argmax(eta[:, :response] + rng.gumbel(size=(n, response)), axis=1)


def refitted(model, X, y, rounds, **columns):
    losses = []
    for t in rounds:
        fit = clone(model).fit(X[:t], y[:t], **{name: column[:t] for name, column in columns.items()})
        offset = columns["offset"][t : t + 1] if "offset" in columns else None
        losses.append(-fit.predict_dist(X[t : t + 1], offset).log_prob(y[t : t + 1])[0])
    return losses


@pytest.mark.parametrize(
    ("model", "response"),
    [
        (SMPClassifier(0.02, classes=[0, 1], standardize=False), 2),
        (SMPClassifier("theory", 0.1, classes=[0, 1, 2], **PLAIN), 3),
        (SMPRegressor(0.1, noise_scale=0.7, **PLAIN), "real"),
        (RidgeClassifier(1e-4, classes=[0, 1], **PLAIN), 2),
        (RidgeRegressor("theory", 2.0, 1.5, **PLAIN), "real"),
        (RidgeRegressor(0.1, family="poisson", **PLAIN), "count"),
        (LaplaceClassifier(3.0, classes=[0, 1], standardize=False), 2),
        (LaplaceClassifier(2.0, classes=[0, 1, 2], **PLAIN), 3),
        (LaplaceRegressor(2.0, 0.5, **PLAIN), "real"),
        (LaplaceRegressor(1.0, 0.5, family="negative-binomial", **PLAIN), "count"),
    ],
    ids=lambda value: str(value).partition("(")[0],
)
def test_each_round_is_the_fit_to_the_rows_before_with_their_weights_and_offsets(model, response):
    X, y = draw(response)
    rng = np.random.default_rng(1)
    columns = {"sample_weight": rng.uniform(0.3, 3, 40)} | (
        {} if response == 3 else {"offset": rng.normal(size=40) / 2}
    )
    rounds = [1, 2, 3, 5, 8, 17, 39]
    found = online_loss(model, X, y, **columns)
    assert np.isfinite(found).all()
    assert found[rounds] == pytest.approx(refitted(model, X, y, rounds, **columns), abs=2e-5)
    assert online_loss(model, X, y, start=17, **columns) == pytest.approx(found[17:], abs=2e-5)


@settings(max_examples=5, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.floats(-2, 1), st.floats(0, 1.3), st.floats(0, 3))
def test_smp_keeps_its_tolerance_over_a_long_badly_scaled_sequence(seed, log_radius, log_signal, log_scale):
    X, y = draw(2, 1500, 5, seed, 10**log_signal)
    X[:, 0] *= 10**log_scale
    X[700] *= 30
    model = SMPClassifier("theory", 10**log_radius, classes=[0, 1], **PLAIN)
    rounds = [4, 30, 200, 700, 701, 1000, 1499]
    exact = refitted(clone(model).set_params(tol=1e-9), X, y, rounds)
    assert online_loss(model, X, y)[rounds] == pytest.approx(exact, abs=1e-5)


def test_smp_with_no_rows_and_with_a_flat_gaussian_fit():
    X, y = draw(2)
    assert online_loss(SMPClassifier(0.1, **PLAIN), X, y)[0] == pytest.approx(np.log(2))
    X, y = draw("real")
    model = SMPRegressor(0.0, noise_scale=1.0, **PLAIN)
    for rows in X, np.column_stack([X, X[:, 0]]):
        found = online_loss(model, rows, y)
        assert np.isnan(found[:3]).all()
        assert found[3:] == pytest.approx(refitted(model, rows, y, range(3, 40)))


@pytest.mark.parametrize("kind", [ProgressiveMixtureRegressor, ExactMixtureRegressor, NestedMixtureRegressor])
def test_a_gaussian_mixtures_losses_add_up_to_minus_the_log_evidence(kind):
    X, y = draw("real")
    sizes = range(4) if kind is NestedMixtureRegressor else [3]
    evidences = [
        stats.multivariate_normal(cov=4 * X[:, :k] @ X[:, :k].T + np.eye(40) / 4).logpdf(y) for k in sizes
    ]
    found = online_loss(kind(prior_scale=2.0, noise_scale=0.5, **PLAIN), X, y)
    assert -found.sum() == pytest.approx(logsumexp(evidences) - np.log(len(sizes)))


def by_quadrature(log_lik, log_prior, weights):
    """Each round's loss, from the log likelihood of each row on a grid, (rows, nodes)."""
    before = log_prior + np.vstack([0 * log_prior, np.cumsum(log_lik * weights[:, None], axis=0)[:-1]])
    return logsumexp(before, axis=1) - logsumexp(before + log_lik, axis=1)


@pytest.mark.parametrize(
    ("response", "tau", "weight"), [(2, 1.0, 1), (2, 20.0, 1), (2, 2.0, 2), ("count", 2.0, 1)]
)
def test_the_mixtures_particles_agree_with_quadrature(response, tau, weight):
    X, y = draw(response, 120, 2, signal=2.0)
    axis = np.sinh(np.linspace(-1, 1, 201) * np.arcsinh(5 * tau))
    grid = np.stack(np.meshgrid(axis, axis)).reshape(2, -1)
    log_prior = np.sum(np.log(np.hypot(1, grid)) - (grid / tau) ** 2 / 2, axis=0)
    if response == 2:
        model = ProgressiveMixtureClassifier(tau, **PLAIN)
        log_lik = -np.logaddexp(0, (1 - 2 * y[:, None]) * (X @ grid))
    else:
        model = ProgressiveMixtureRegressor(tau, family="poisson", **PLAIN)
        log_lik = stats.poisson.logpmf(y[:, None], np.exp(X @ grid))
    weights = np.full(120, weight)
    exact = by_quadrature(log_lik, log_prior, weights)
    runs = np.array([online_loss(model.set_params(random_state=s), X, y, weights) for s in range(6)])
    totals = runs.sum(axis=1)
    assert abs(totals.mean() - exact.sum()) < 4 * stats.sem(totals) + totals.var() / 2
    assert np.mean((runs - exact) ** 2) / 2 < model.mc_tol * np.mean(np.minimum(1, 2 / np.arange(1, 121))) * 2


@pytest.mark.parametrize(
    "model",
    [
        SMPClassifier(calibrate=True),
        ProgressiveMixtureClassifier(random_state=0),
        RidgeClassifier(),
        make_pipeline(StandardScaler(), LogisticRegression()),
    ],
    ids=["smp", "mixture", "ridge", "pipeline"],
)
def test_no_round_looks_ahead(model):
    X, y = draw(2, 24)
    other, labels = X.copy(), y.copy()
    other[17:], labels[17:] = 100 * X[17:] + 5, 1 - y[17:]
    first, second = online_loss(model, X, y), online_loss(model, other, labels)
    assert np.isfinite(first[6:]).all()
    assert first[:17] == pytest.approx(second[:17], abs=1e-5, nan_ok=True)


def test_tuned_settings_are_those_of_the_last_quarters_start():
    X, y = draw("real")
    frame = pd.DataFrame(X).assign(site=np.where(X[:, 0] > 0, "a", "b")).rename(columns=str)
    starts = [19, 24, 30, 38]
    for model in SMPRegressor(), LaplaceRegressor():
        assert online_loss(model, frame, y, start=19)[np.array(starts) - 19] == pytest.approx(
            refitted(model, frame, y, starts)
        )


def test_the_mixture_with_an_unknown_noise_plays_its_last_posterior():
    X, y = draw("real", 31)
    model = ProgressiveMixtureRegressor(start=1.0, mc_tol=2e-4)
    runs = [online_loss(clone(model).set_params(random_state=s), X, y, start=30)[0] for s in range(6)]
    assert np.mean(runs) == pytest.approx(refitted(model, X, y, [30])[0], abs=4 * stats.sem(runs) + 1e-3)


def test_a_method_is_refitted_and_has_no_loss_until_it_exists():
    X, y = draw(2)
    found = online_loss(MLEClassifier(), X, y)
    first = np.flatnonzero(np.isfinite(found))[0]
    assert first > 4
    assert np.isnan(found[:first]).all()
    assert found[first:] == pytest.approx(refitted(MLEClassifier(), X, y, range(first, 40)))


def test_another_librarys_partial_fit_sees_each_row_once():
    X, y = draw(2)
    theta, losses = np.zeros(3), []
    for x, label in zip(X, y, strict=True):
        losses.append(np.logaddexp(0, (1 - 2 * label) * x @ theta))
        theta = theta + 0.1 * (label - expit(x @ theta)) * x
    model = SGDClassifier("log_loss", penalty=None, fit_intercept=False, learning_rate="constant", eta0=0.1)
    assert online_loss(model, X, y)[1:] == pytest.approx(losses[1:])


@pytest.mark.parametrize(
    ("model", "keywords", "message"),
    [
        (SMPClassifier(-1.0), {}, "lam must be"),
        (SMPClassifier(), {"start": 40}, "none of the 40 rows"),
        (SMPClassifier(), {"sample_weight": np.arange(40)}, "not positive"),
        (SMPClassifier(classes=[0, 2]), {}, "not among the classes"),
    ],
)
def test_bad_input_is_not_taken_for_a_round_with_no_fit(model, keywords, message):
    with pytest.raises(InputError, match=message):
        online_loss(model, *draw(2), **keywords)


def test_a_numpyro_model_is_refitted_with_every_label_known():
    def model(X, y=None):
        slopes = numpyro.sample("slopes", dist.Normal(0, 1).expand([3]).to_event(1))
        numpyro.sample("y", dist.Bernoulli(logits=X @ slopes), obs=y)

    X, y = draw(2, 3)[0], np.array(["no", "no", "yes"])
    built_in = online_loss(SMPClassifier("theory", 0.5**0.5, **PLAIN), X, y, start=2)
    assert online_loss(SMP(model), X, y, start=2) == pytest.approx(built_in, abs=1e-4)
