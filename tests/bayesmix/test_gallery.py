"""Cheap members of the gallery, against exact answers. `benchmarks.gallery` runs all of them."""

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import plate, sample
from scipy import special, stats

import compare
from bayesmix import ProgressiveMixture
from benchmarks import textbook
from compare import plots
from compare.risk import Evaluation
from compare.scenarios.usermodel import ModelLaw
from condmodel.errors import FitError, InputError
from condmodel.jaxenv import float64
from condmodel.predictive import Normal
from condmodel.usermodel.law import ROW_FUNCTIONS
from condmodel.usermodel.model import adapt
from condmodel.usermodel.predictive import ModelMixture
from improper import SMP


def wards(X, y=None):
    tau = sample("tau", dist.HalfCauchy(2.0))
    with plate("ward", len(X.levels("ward"))):
        effect = sample("effect", dist.Normal(0, tau))
    with plate("patient", len(X)):
        sample("y", dist.Normal(effect[X["ward"]], 1), obs=y)


CODES = np.arange(30) % 3
FRAME = pd.DataFrame({"ward": np.array(list("abc"))[CODES]})
STAYS = np.array([-2, 0.5, 3])[CODES] + np.random.default_rng(0).normal(size=30)
TAU = np.geomspace(1e-3, 1e4, 300)[:, None]


def given_tau(i):
    """The posterior of τ on its grid, and the mean and variance of each effect given τ."""
    counts, sums = np.bincount(CODES[:i], minlength=3), np.bincount(CODES[:i], STAYS[:i], 3)
    variance = 1 / (counts + TAU**-2)
    log_evidence = np.sum(np.log(variance / TAU**2) + variance * sums**2, axis=1, keepdims=True) / 2
    return (
        special.softmax(log_evidence + np.log(TAU) + stats.halfcauchy(0, 2).logpdf(TAU)),
        variance * sums,
        variance,
    )


@pytest.fixture(scope="module")
def hierarchy():
    return ProgressiveMixture(wards, columns=["ward"], order="given", random_state=0).fit(FRAME, STAYS)


def test_a_centred_hierarchy_is_within_tolerance_of_quadrature(hierarchy):
    grid, exact = np.linspace(-12, 12, 49)[:, None], 0
    for weights, mean, variance in map(given_tau, range(31)):
        exact = (
            exact
            + np.sum(weights * stats.norm.pdf(grid[..., None], mean, np.sqrt(1 + variance)), axis=1) / 31
        )
    ratio = hierarchy.predict_dist(FRAME[:3]).log_prob(grid) - np.log(exact)
    assert 0.5 * np.mean(np.sum(exact * (np.expm1(ratio) - ratio), axis=0)) < hierarchy.diagnostics_.tolerance


def test_the_weighted_prior_of_a_scale_is_half_cauchy_far_into_its_tail(hierarchy):
    mixture = hierarchy.mixture_
    prior = mixture.prefix == 0
    tau, weights = np.asarray(hierarchy.model_.constrain(mixture.z[prior])["tau"]), mixture.weights[prior]
    assert hierarchy.diagnostics_.converged and weights.sum() == pytest.approx(1 / 31)
    assert np.bincount(mixture.part, mixture.weights) == pytest.approx([1 / 4] * 4)
    assert np.mean(tau > 2000) > 0.05  # the prior has 0.0006 there
    for edge in (2, 20, 2000):
        exact, shares = stats.halfcauchy(0, 2).sf(edge), 31 * weights
        error = np.linalg.norm(shares * ((tau > edge) - exact))
        # At least a quarter of the draws count.
        assert shares @ (tau > edge) == pytest.approx(exact, abs=4 * 2 * error)


def test_the_beta_density_and_its_slope_against_scipy():
    a, b, y = np.geomspace(1e-9, 1e4, 40), np.geomspace(300, 1e-3, 40), np.linspace(0.01, 0.99, 40)

    def log_prob(a, b, y):
        return ROW_FUNCTIONS["log_prob"](dist.Beta(a, b), jax.numpy.asarray(y))

    with float64():
        value, slope = jax.jit(jax.vmap(jax.value_and_grad(log_prob)))(a, b, y)
        ends = jax.jit(log_prob)(np.array([1.0, 3, 2, 2]), np.array([3.0, 1, 2, 2]), np.array([0, 1, 0, 1.5]))
    np.testing.assert_allclose(value, stats.beta(a, b).logpdf(y), atol=1e-10)
    np.testing.assert_allclose(slope, np.log(y) + special.digamma(a + b) - special.digamma(a), atol=1e-11)
    np.testing.assert_allclose(ends, [np.log(3), np.log(3), -np.inf, -np.inf])


@pytest.mark.parametrize("i", [0, 2, 30])
def test_each_way_to_sample_a_posterior_finds_its_scale(hierarchy, i):
    weights = given_tau(i)[0]
    mean = np.sum(weights * np.log(TAU))
    spread = np.sqrt(np.sum(weights * (np.log(TAU) - mean) ** 2))
    draws = np.log(hierarchy.path(prefixes=[i], draws=4000)["tau"].values)
    # At least a quarter of the draws count, and the kurtosis is under 5.
    assert draws.mean() == pytest.approx(mean, abs=4 * spread / np.sqrt(1000))
    assert draws.std() == pytest.approx(spread, rel=4 / np.sqrt(1000))


def test_plates_name_the_dimensions(hierarchy):
    groups = hierarchy.posterior()
    effect = groups["posterior"]["effect"]
    assert effect.dims[2:] == ("ward",) and effect["ward"].values.tolist() == list("abc")
    for name in ("posterior", "prior"):
        simulated = groups[f"{name}_predictive"]["y"]
        assert simulated.dims == ("chain", "draw", "patient")
        assert (
            stats.kstest(
                (simulated.values - groups[name]["effect"].values[..., CODES]).ravel(), "norm"
            ).pvalue
            > 1e-3
        )


@pytest.mark.parametrize(("start", "limits"), [(0.8, (24, 30)), (1, (29, 31))])
def test_plots_begin_at_start(start, limits):
    fit = ProgressiveMixture(wards, columns=["ward"], start=start, random_state=0).fit(FRAME, STAYS)
    assert plots.coefficients(fit, ["tau"]).axes[0].get_xlim() == limits


def test_smp_of_a_centred_hierarchy_names_the_cure():
    with pytest.raises(FitError, match=r"does not exist.*'tau'.*non-centred"):
        SMP(wards, columns="all").fit(FRAME, STAYS)


EXACT = {
    "binomial": lambda x, eta: stats.binom(x[:, 2].astype(int), special.expit(eta)),
    "negative_binomial": lambda x, eta: stats.nbinom(3, 3 / (3 + x[:, 2] * np.exp(eta))),
    "gamma": lambda x, eta: stats.gamma(3, scale=np.exp(eta) / 3),
    "beta": lambda x, eta: stats.beta(15 * special.expit(eta), 15 * special.expit(-eta)),
    "student": lambda x, eta: stats.t(4, eta, 0.8),
}


@pytest.mark.parametrize("name", EXACT)
def test_a_model_as_a_true_law_against_scipy(name):
    law, rng = textbook.law(0, name), np.random.default_rng(0)
    x, y = law.sample(1000, rng)
    exact, truth = EXACT[name](x, 0.5 + x[:, :2] @ [0.6, -0.3]), law.truth(x)
    np.testing.assert_allclose(
        truth.log_prob(y), exact.logpmf(y) if truth.discrete else exact.logpdf(y), atol=1e-9
    )
    jump = rng.random(len(y)) * exact.pmf(y) if truth.discrete else 0
    assert stats.kstest(exact.cdf(y) - jump, "uniform").pvalue > 1e-3


def test_a_negative_binomial_of_huge_shape_is_poisson():
    def model(X, y=None):
        sample("y", dist.NegativeBinomial2(7.0, sample("shape", dist.LogNormal())), obs=y)

    x, y = np.ones((30, 1)), np.arange(30.0)
    law = ModelMixture(adapt(model, "y", x, y), x, np.array([[35.0]]), np.ones(1))
    np.testing.assert_allclose(law.log_prob(y), stats.poisson(7).logpmf(y), atol=1e-9)


def test_a_negative_binomial_of_huge_counts_is_gamma():
    law = ModelLaw(
        textbook.negative_binomial, textbook.GALLERY["negative_binomial"].parameters, textbook.with_exposure
    )
    y, exact = 1e13 * np.arange(1.0, 5), stats.gamma(3, scale=1e13 * np.exp(0.5) / 3)
    np.testing.assert_allclose(
        law.truth(np.tile([0, 0, 1e13], (4, 1))).log_prob(y), exact.logpdf(y), atol=1e-9
    )


def test_the_risk_under_a_models_law_is_the_kl():
    evaluation = Evaluation.draw(textbook.law(0, "normal"), np.random.default_rng(0))
    risk = evaluation.score(Normal(0.7 + evaluation.X @ [0.6, -0.3], 1.0))
    kl = (0.8**2 + 0.2**2 - 1) / 2 - np.log(0.8)
    assert (risk.excess_risk, risk.kl_to_truth) == pytest.approx((kl, kl), rel=0.01)
    with pytest.raises(InputError, match="'sigma' must"):
        ModelLaw(textbook.normal, textbook.GALLERY["normal"].parameters | {"sigma": -1}, textbook.plain)


def normal_law(n):
    return textbook.law(n, "normal")


def test_a_model_is_a_scenario_and_a_method():
    methods = [{"name": "smp", "label": "own", "model": textbook.normal}, {"name": "smp"}]
    study = {"sizes": [40], "replicates": 2, "queries": 2, "points": 16, "scenario": [{"name": normal_law}]}
    summary = compare.run(study | {"method": methods}, workers=0).summary().set_index("method")
    assert not summary["failed"].any() and summary["learns_noise"].all() and summary["bound"].isna().all()
    assert summary["excess_risk"].between(0, 0.5).all()


def cubic(X, y=None):
    b = sample("b", dist.Normal(0, 2))
    sample("y", dist.Normal(X[:, 0] * (b**3 - 3 * b) + X[:, 1] * b, 0.1), obs=y)


def test_the_heavier_of_two_modes_is_sampled_and_a_tie_is_refused():
    """The first rows allow b = 0 and ±√3. The last decides, or leaves two that it fits differently."""
    x = np.array([[1.0, 0]] * 20 + [[0, 1]])
    fit = ProgressiveMixture(cubic, start=1, random_state=0).fit(x, [0] * 20 + [np.sqrt(3)])
    assert fit.predict([[0, 1]]) == pytest.approx(np.sqrt(3), abs=0.01)
    with pytest.raises(FitError, match="separate modes"):
        fit.fit(np.vstack([x, [0, 1]]), [0] * 21 + [np.sqrt(3)])
