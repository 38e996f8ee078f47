import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from condmodel.families import FAMILIES as REGISTERED
from condmodel.families import Gaussian, Logistic, NegativeBinomial, Softmax

FAMILIES = [*REGISTERED.values(), Gaussian(1.7), NegativeBinomial(0.3), Logistic(), Softmax(2), Softmax(4)]


def draw(family, seed):
    rng = np.random.default_rng(seed)
    eta = 2 * rng.normal(size=(7, family.outputs))
    return eta, family.predictive(eta / 2).sample(rng)


@pytest.mark.parametrize("family", FAMILIES, ids=str)
@given(seed=st.integers(0, 10**6))
def test_derivatives_match_finite_differences(family, seed):
    eta, y = draw(family, seed)
    for k, step in enumerate(1e-5 * np.eye(family.outputs)):
        slope = (family.log_prob(eta + step, y) - family.log_prob(eta - step, y)) / 2e-5
        bend = (family.gradient(eta - step, y) - family.gradient(eta + step, y)) / 2e-5
        np.testing.assert_allclose(family.gradient(eta, y)[:, k], slope, atol=1e-8)
        np.testing.assert_allclose(family.curvature(eta, y)[:, k], bend, atol=1e-8)


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_jax_differentiates_the_same_density_at_zero_too(family):
    import jax

    eta, y = draw(family, 0)
    eta[0] = 0
    with jax.enable_x64(True):
        gradient = np.asarray(jax.jit(jax.grad(lambda e: family.log_prob(e, y, jax.numpy).sum()))(eta))
    np.testing.assert_allclose(gradient, family.gradient(eta, y), atol=1e-13)


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_the_predictive_is_the_familys_law(family):
    eta, y = draw(family, 3)
    law, levels = family.predictive(eta), np.array([[0.01], [0.5], [0.999]])
    np.testing.assert_allclose(law.log_prob(y), family.log_prob(eta, y))
    assert (law.cdf(law.icdf(levels)) >= levels - 1e-12).all()
    assert (law.cdf(law.icdf(levels) - 1e-6) < levels).all()
    assert law.discrete == (family.response != "real")


def test_gaussian_is_normalised():
    eta, y = draw(Gaussian(), 1)
    np.testing.assert_allclose(Gaussian(1.7).log_prob(eta, y), norm.logpdf(y, eta[:, 0], 1.7))


@pytest.mark.parametrize("t", [-1000.0, -40.0, -1e-9, 0.0, 40.0, 700.0])
def test_logistic_tails_match_high_precision(t):
    eta, one = np.array([[t]]), np.array([1])
    with mpmath.workdps(400):
        log_prob, gradient = -mpmath.log1p(mpmath.exp(-t)), 1 / (1 + mpmath.exp(t))
    assert Logistic().log_prob(eta, one)[0] == pytest.approx(float(log_prob), rel=1e-14, abs=0)
    assert Logistic().gradient(eta, one)[0, 0] == pytest.approx(float(gradient), rel=1e-14, abs=0)


def test_softmax_does_not_overflow():
    family = Softmax(3)
    eta = 2 * np.array([[1000.0, 0, -1000]]) @ family.contrasts.T
    np.testing.assert_allclose(family.log_probs(eta), [[0, -1000, -2000]], atol=1e-9)


def test_softmax_of_two_classes_is_logistic():
    eta, _ = draw(Logistic(), 2)
    np.testing.assert_allclose(Softmax(2).log_probs(eta), Logistic().log_probs(eta), atol=1e-14)
