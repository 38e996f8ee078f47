"""The NumPyro adapter: its densities, its refusals, and the mixture of its laws."""

import pickle
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro import handlers, sample
from numpyro.infer.util import log_density
from scipy import stats

from condmodel.errors import FitError, InputError
from condmodel.jaxenv import compilations, float64
from condmodel.usermodel.model import adapt
from condmodel.usermodel.predictive import ModelMixture
from condmodel.usermodel.tiles import paired
from tests.usermodels import LABELS, QUERIES, RESPONSES, X, coefficients, counts, gaussian, logistic, poisson


def normal_model(mean, obs=lambda y: y, law=lambda normal: normal):
    def model(X, y=None):
        coef = coefficients(X, 1.0)
        sample("y", law(dist.Normal(mean(X, y, coef), 1)), obs=None if y is None else obs(y))

    return model


def linear(X, y, coef):
    return X @ coef


def with_extra(extra):
    return normal_model(lambda X, y, coef: (extra(X, y, coef), X @ coef)[1])


REFUSED = {
    "centred": (normal_model(lambda X, y, b: (X - X.mean(axis=0)) @ b), "factor over rows"),
    "lagged": (normal_model(lambda X, y, b: jnp.roll(X, 1, axis=0) @ b), "factor over rows"),
    "reads y": (normal_model(lambda X, y, b: X @ b + (0 if y is None else y.mean())), "factor over rows"),
    "one event": (normal_model(linear, law=lambda normal: normal.to_event(1)), "to_event"),
    "column": (normal_model(lambda X, y, b: X @ b[:, None]), "has shape"),
    "closed-over offset": (normal_model(lambda X, y, b: X @ b + np.ones(5)), "any number of rows"),
    "NumPy on X": (normal_model(lambda X, y, b: np.log(X) @ b), "jax.numpy"),
    "masked": (handlers.mask(normal_model(linear), mask=jnp.array(True)), "masked"),
    "scaled": (handlers.scale(normal_model(linear), scale=2.0), "scaled"),
    "unobserved": (normal_model(linear, obs=lambda y: None), "obs=y"),
    "transformed y": (normal_model(linear, obs=jnp.abs), "Transform y"),
    "factor": (with_extra(lambda X, y, b: numpyro.factor("f", -jnp.sum((X @ b) ** 2))), "depends on X or y"),
    "prior by n": (with_extra(lambda X, y, b: sample("c", dist.Normal(0, len(X)))), "depends on X or y"),
    "per-row latent": (with_extra(lambda X, y, b: sample("u", dist.Normal().expand([len(X)]))), r"\['u'\]"),
    "discrete": (with_extra(lambda X, y, b: sample("k", dist.Bernoulli(0.5))), "'k' is discrete"),
    "param": (with_extra(lambda X, y, b: numpyro.param("w", 1.0)), "'w' has no prior"),
    "no site": (lambda X, y=None: sample("obs", dist.Normal(), obs=y), "no sample site named 'y'"),
    "no parameter": (lambda X, y=None: sample("y", dist.Normal(), obs=y), "no parameters"),
    "too many": (with_extra(lambda X, y, b: sample("c", dist.Normal().expand([5000]))), "past the limit"),
    "moving range": (
        lambda X, y=None: sample("y", dist.Uniform(-9, sample("t", dist.Gamma(9))), obs=y),
        "range",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals_give_the_reason(name):
    model, reason = REFUSED[name]
    with pytest.raises(InputError, match=reason):
        adapt(model, "y", X, RESPONSES)


def test_centring_a_rare_column_is_noticed():
    rare = np.zeros((5000, 2))
    rare[1234, 0] = 1
    with pytest.raises(InputError, match="factor over rows"):
        adapt(REFUSED["centred"][0], "y", rare, np.zeros(5000))


def test_densities_and_jacobian_of_a_constrained_model():
    x, y = counts()
    model = adapt(poisson, "y", x, y * 1.0)
    z = np.array([0.4, -0.3])
    with float64():
        (prior, jacobian), lik = jax.device_get(
            jax.jit(lambda: (model.log_prior(z), model.log_lik(z, x, y * 1.0)))()
        )
    assert prior == pytest.approx(stats.gamma(2).logpdf(np.exp(0.4)) + stats.norm(0, 0.5).logpdf(-0.3))
    assert jacobian == pytest.approx(0.4)
    np.testing.assert_allclose(lik, stats.poisson(np.exp(0.4 - 0.3 * x[:, 0])).logpmf(y), rtol=1e-12)
    assert model.constrain(z) == pytest.approx({"base": np.exp(0.4), "slope": -0.3, "ratio": np.exp(-0.3)})


def test_gradient_is_right_at_the_origin():
    model = adapt(logistic, "y", X, LABELS * 1.0)
    with float64():
        gradient = jax.jit(jax.grad(lambda z: model.log_lik(z, X, LABELS * 1.0).sum()))(np.zeros(2))
    np.testing.assert_allclose(gradient, X.T @ (LABELS - 0.5), rtol=1e-12)


def test_an_equal_model_compiles_nothing_at_another_size():
    first = adapt(gaussian, "y", X, RESPONSES)
    before = compilations()
    assert adapt(partial(gaussian, scale=2.0), "y", X[:3], RESPONSES[:3]) == first
    assert compilations() == before
    assert pickle.loads(pickle.dumps(first)) == first


def test_a_changed_closure_is_a_new_model_and_leaves_the_old_one_alone():
    shift = np.zeros(2)
    function = normal_model(lambda X, y, b: X @ (b + shift))
    old = adapt(function, "y", X, RESPONSES)
    shift += 1
    new = adapt(function, "y", X, RESPONSES)
    at = np.zeros((5, 2)), X, RESPONSES
    np.testing.assert_allclose(paired(old, "mean", *at), 0, atol=1e-50)
    np.testing.assert_allclose(paired(new, "mean", *at), X.sum(axis=1))
    with pytest.raises(InputError, match="changed since the fit"):
        pickle.dumps(old)


def test_float32_use_of_the_same_model_before_and_after():
    shift = np.array([0.1, 1 / 3])
    function = normal_model(lambda X, y, b: X @ (b + shift))

    def single():
        return jax.jit(lambda z: log_density(function, (X, RESPONSES), {}, {"coef": z})[0])

    live = single()
    before = live(jnp.zeros(2))
    model = adapt(function, "y", X, RESPONSES)
    np.testing.assert_allclose(paired(model, "mean", np.zeros((5, 2)), X, RESPONSES), X @ shift, rtol=1e-14)
    after = single()(jnp.zeros(2))
    assert after.dtype == jnp.float32 and after == before


@pytest.fixture(scope="module", params=["gaussian", "poisson"])
def laws(request):
    """A mixture of 300 draws, and its components in SciPy."""
    rng = np.random.default_rng(0)
    z, weights = rng.normal(size=(300, 2)), rng.dirichlet(np.ones(300))
    if request.param == "gaussian":
        return ModelMixture(adapt(gaussian, "y", X, RESPONSES), QUERIES, z, weights), stats.norm(
            z @ QUERIES.T
        )
    x, queries = counts()[0], np.array([[0.5], [-2.5]])
    exact = stats.poisson(np.exp(z[:, :1] + z[:, 1:] * queries[:, 0]))
    return ModelMixture(adapt(poisson, "y", x, np.ones(len(x))), queries, z, weights), exact


def test_mixture_against_scipy(laws):
    law, exact = laws
    y = np.array([[0, 2], [7, -1], [2.5, 40]])
    density = exact.pmf if law.model.discrete else exact.pdf
    np.testing.assert_allclose(np.exp(law.log_prob(y)), [law.weights @ density(row) for row in y], rtol=1e-9)
    np.testing.assert_allclose(law.cdf(y), [law.weights @ exact.cdf(row) for row in y], atol=1e-10)
    np.testing.assert_allclose(law.mean, law.weights @ exact.mean())
    np.testing.assert_allclose(law.variance, law.weights @ (exact.var() + exact.mean() ** 2) - law.mean**2)
    below = law.cdf([2, 2])
    share = (law.sample(0, (4000,)) <= 2).mean(axis=0)
    assert (np.abs(share - below) < 4 * np.sqrt(below * (1 - below) / 4000)).all()
    np.testing.assert_array_equal(law.icdf([0, 1]), [0 if law.model.discrete else -np.inf, np.inf])


@given(level=st.floats(1e-4, 1 - 1e-4))
def test_quantiles_invert_the_cdf(laws, level):
    law = laws[0]
    y = law.icdf(level)
    assert (law.cdf(y) >= level - 1e-10).all()
    assert (law.cdf(y - (1 if law.model.discrete else 1e-6)) < level).all()


def test_a_count_law_without_a_cdf_is_summed():
    def model(X, y=None):
        sample("y", dist.ZeroInflatedPoisson(0.25, jnp.exp(sample("a", dist.Normal()))), obs=y)

    law = ModelMixture(adapt(model, "y", X, LABELS * 1.0), QUERIES, np.log([[100.0]]), np.ones(1))
    np.testing.assert_allclose(law.cdf([0, 95.5]), 0.25 + 0.75 * stats.poisson(100).cdf([0, 95]))
    np.testing.assert_array_equal(law.icdf([0.1, 0.625]), [0, stats.poisson(100).median()])


def test_an_invalid_argument_is_an_error_and_an_overflow_has_no_mass():
    def model(X, y=None):
        sample("y", dist.Poisson(X[:, 0] * sample("rate", dist.Exponential())), obs=y)

    adapted, z = adapt(model, "y", np.abs(X), LABELS * 1.0), np.array([[0.0], [800]])
    law = ModelMixture(adapted, QUERIES[:1], z, np.full(2, 0.5))
    assert law.log_prob(2) == pytest.approx(stats.poisson(1).logpmf(2) - np.log(2))
    with pytest.raises(FitError, match=r"At query 1.*negative rate"):
        ModelMixture(adapted, QUERIES, z[:1], np.ones(1)).log_prob(0)
