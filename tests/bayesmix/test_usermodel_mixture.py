"""The mixture of a user's model, against posteriordb, quadrature and the built-in estimator."""

import json
import pickle
from functools import partial

import arviz as az
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray
from numpyro import sample
from scipy import special, stats

import compare
from bayesmix import ProgressiveMixture, ProgressiveMixtureClassifier
from benchmarks.textbook import centred
from condmodel.errors import InputError
from condmodel.jaxenv import compilations
from tests.usermodels import LABELS, X, binary, counts, flat, gaussian, logistic, poisson

REFERENCES = {
    "earnings-logearn_height_male": (
        partial(gaussian, scale=None, noise=flat(support=dist.constraints.positive)),
        lambda table: (table.assign(one=1)[["one", "height", "male"]], np.log(table.earn)),
    ),
    "kidiq-kidscore_momhsiq": (
        partial(gaussian, scale=None, noise=dist.HalfCauchy(2.5)),
        lambda table: (table.assign(one=1)[["one", "mom_hs", "mom_iq"]], table.kid_score),
    ),
    "sblrc-blr": (
        partial(gaussian, scale=10.0, noise=dist.HalfNormal(10.0)),
        lambda table: (table.drop(columns="y"), table.y),
    ),
    "wells_data-wells_dist100ars_model": (
        partial(logistic, scale=None),
        lambda table: (
            table.assign(one=1, dist=table.dist / 100)[["one", "dist", "arsenic"]],
            table.switched,
        ),
    ),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_posteriordb(name, reference_data):
    reference = json.loads((reference_data / "posteriordb" / f"{name}.summary.json").read_text())
    model, columns = REFERENCES[name]
    x, y = columns(pd.read_csv(reference_data / "posteriordb" / reference["data"]))
    mixture = ProgressiveMixture(model, start=1, random_state=0).fit(x, y)
    posterior = mixture.posterior(len(y), draws=500, log_likelihood=False)["posterior"]
    draws = xarray.Dataset(dict(posterior.data_vars))
    assert draws["coef"].feature.values.tolist() == list(x.columns)

    def entries(statistics):
        return np.concatenate([np.ravel(statistics[site]) for site in draws.data_vars])

    mean, sd = entries(draws.mean(("chain", "draw"))), entries(draws.std(("chain", "draw")))
    mean_error = entries(az.mcse(draws))
    sd_error = entries(az.mcse(draws.map(lambda site: (site - site.mean(("chain", "draw"))) ** 2))) / (2 * sd)
    theirs = np.array(reference["mcse_mean"])  # at least their error in the standard deviation, too
    assert (np.abs(mean - reference["mean"]) < 4 * np.hypot(mean_error, theirs)).all()
    assert (np.abs(sd - reference["sd"]) < 4 * np.hypot(sd_error, theirs)).all()
    if name != "sblrc-blr":
        with pytest.raises(InputError, match=r"prior of 'coef'.* is flat.*start=1"):
            ProgressiveMixture(model).fit(x, y)
        with pytest.raises(InputError, match="'coef'"):
            mixture.posterior(0)


@pytest.mark.parametrize("prior", [flat(), dist.Normal().mask(False), flat().expand([2]).to_event(1)])
def test_each_way_to_write_a_flat_prior_is_refused(prior):
    def model(X, y=None):
        sample("y", dist.Normal(sample("proper", dist.Normal()) + jnp.sum(sample("level", prior))), obs=y)

    with pytest.raises(InputError, match="prior of 'level' is flat"):
        ProgressiveMixture(model, start=0.5).fit(X, LABELS)


def test_logistic_is_the_built_in_and_refits_compile_nothing():
    x, y = binary(60, 2)
    own = ProgressiveMixture(logistic, random_state=0).fit(x, y)
    built_in = ProgressiveMixtureClassifier(2.0, fit_intercept=False, standardize=False, random_state=0).fit(
        x, y
    )
    np.testing.assert_array_equal(own.order_, built_in.order_)
    probs = own.predict_proba(x)
    # Each is within the tolerance of the exact mixture, and √KL is a distance to second order.
    assert (
        special.rel_entr(built_in.predict_proba(x), probs).sum(axis=1).mean() < 4 * own.diagnostics_.tolerance
    )
    np.testing.assert_allclose(np.mean([part.probs for part in own.predict_parts(x)], axis=0), probs)
    before = compilations()
    flipped = ProgressiveMixture(partial(logistic, scale=2.0), random_state=0).fit(x, 1 - y).predict_proba(x)
    assert special.rel_entr(flipped[:, ::-1], probs).sum(axis=1).mean() < 4 * own.diagnostics_.tolerance
    ProgressiveMixture(logistic).fit(x[:50], y[:50])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(own)).predict_proba(x), probs)
    assert compilations() == before


def test_poisson_against_quadrature():
    """The base rate is conjugate, so only the slope needs a grid."""
    x, y = counts()
    mixture = ProgressiveMixture(poisson, order="given", random_state=0).fit(x, y)
    slope, values = np.linspace(-4, 4, 161)[:, None, None], np.arange(150)[:, None]
    exact = 0
    for i in range(len(y) + 1):
        shape, rate = 2 + y[:i].sum(), 1 + np.exp(slope * x[:i, 0]).sum(axis=2, keepdims=True)
        weights = special.softmax(-2 * slope**2 + slope * (x[:i, 0] @ y[:i]) - shape * np.log(rate))
        laws = stats.nbinom.pmf(values, shape, rate / (rate + np.exp(slope * x[:, 0])))
        exact = exact + (weights * laws).sum(axis=0) / (len(y) + 1)
    log_probs = mixture.predict_dist(x).log_prob(values)
    assert (exact * (np.log(exact) - log_probs)).sum(axis=0).mean() < 2 * mixture.diagnostics_.tolerance
    path = mixture.path(prefixes=[0])
    assert list(path.data_vars) == ["base", "slope", "ratio"]
    assert abs(path["base"].mean() - 2) < 4 * np.sqrt(2 / 100)  # at least a quarter of the draws count


def test_both_estimators_as_methods_in_a_study():
    methods = [
        {"name": "smp", "label": "own smp", "model": logistic},
        {"name": "smp", "prior_scale": 2.0},
        {"name": "mixture", "label": "own mixture", "model": logistic},
    ]
    study = {"sizes": [20], "replicates": 2, "queries": 5, "scenario": [{"name": "logistic", "d": 2}]}
    summary = compare.run(study | {"method": methods}, workers=0).summary().set_index("method")
    assert not summary["failed"].any()
    assert summary.excess_risk["own smp"] == pytest.approx(summary.excess_risk["smp"], abs=2e-5)
    assert np.isfinite(summary.mc_excess["own mixture"]) and np.isnan(summary.bound["own mixture"])


def line(X, y=None):
    mean = X[:, 0] * sample("slope", dist.Normal(0, 2))
    sample("y", dist.Normal(mean, sample("scale", dist.HalfNormal(1))), obs=y)


@pytest.mark.parametrize("i", [1, 2])
def test_rows_that_can_be_fitted_exactly_leave_small_scales_their_mass(i):
    x = np.array([1.0, -2.0, 0.5, 1.5, -1.0])
    y = x + np.array([0, 0.1, 0.3, -0.5, 0.2])
    fit = ProgressiveMixture(line, order="given", mc_tol=0.1, random_state=0).fit(x[:, None], y)
    scales = np.geomspace(1e-3, 6, 400)
    laws = (stats.multivariate_normal(cov=4 * np.outer(x[:i], x[:i]) + s**2 * np.eye(i)) for s in scales)
    weights = special.softmax(np.log(scales) - scales**2 / 2 + [law.logpdf(y[:i]) for law in laws])
    expected, draws = weights @ (scales < 0.15), fit.path(prefixes=[i], draws=4000)["scale"].values
    # At least a quarter of the draws count.
    assert np.mean(draws < 0.15) == pytest.approx(expected, abs=4 * np.sqrt(expected * (1 - expected) / 1000))


def test_a_hierarchy_leaves_small_scales_their_mass():
    X, y = np.array([[0.5, 0], [-1, 1], [1, 2]]), np.array([1.0, -0.5, 2])
    fit = ProgressiveMixture(centred, order="given", mc_tol=1, random_state=0).fit(X, y)
    sigma, tau = (each.ravel() for each in np.meshgrid(*2 * [np.geomspace(1e-3, 12, 200)]))
    covariance = 25 + 6.25 * np.outer(X[:2, 0], X[:2, 0]) + (tau**2 + sigma**2)[:, None, None] * np.eye(2)
    log_evidence = -(np.linalg.slogdet(covariance)[1] + np.linalg.inv(covariance) @ y[:2] @ y[:2]) / 2
    expected = special.softmax(log_evidence + np.log(sigma * tau) - (sigma**2 + tau**2) / 8) @ (sigma < 0.3)
    draws = fit.path(prefixes=[2], draws=4000)["sigma"].values
    assert np.mean(draws < 0.3) == pytest.approx(expected, abs=4 * np.sqrt(expected * (1 - expected) / 1000))


def test_the_funnel_of_the_first_rows_is_sampled_within_tolerance():
    x, noise = np.random.default_rng(4).normal(size=110)[30:].reshape(2, 40)
    y = x + 0.5 * noise
    fit = ProgressiveMixture(line, order="given", random_state=0).fit(x[:, None], y)
    slope, scale = (a.ravel() for a in np.meshgrid(np.linspace(-9, 9, 400), np.geomspace(0.005, 5, 60)))
    prior = np.log(scale) - slope**2 / 8 - scale**2 / 2
    terms = np.vstack([prior, stats.norm.logpdf(y[:, None], x[:, None] * slope, scale)])
    weights = special.softmax(terms.cumsum(axis=0), axis=1).mean(axis=0)
    grid, queries = np.linspace(-6, 6, 61)[:, None], x[:6]
    exact = np.array([weights @ stats.norm.pdf(v, slope[:, None] * queries, scale[:, None]) for v in grid])
    ratio = fit.predict_dist(queries[:, None]).log_prob(grid) - np.log(exact)
    assert 0.2 * np.mean(np.sum(exact * (np.expm1(ratio) - ratio), axis=0)) < fit.diagnostics_.tolerance


def test_a_probe_favours_spikes_and_still_integrates_the_draws_law():
    X, y = np.ones((5, 1)), np.arange(5.0)
    target = ProgressiveMixture(line, mc_tol=1, random_state=0).fit(X, y).target_
    z = np.zeros((20_000, 2))
    z[:5] = 4, -12  # five spikes at y = 8, beside standard normal laws
    _, values, stands_for = target._simulated(z, np.random.default_rng(0))
    shares, spiky = stands_for / len(values), np.abs(values - 8) < 0.01
    assert spiky.sum() >= 2 and shares[spiky].sum() < 2 * 5 / len(z)
    assert shares @ values**2 == pytest.approx(1 + 64 * 5 / len(z), abs=4 * np.sqrt(2 / 400))
