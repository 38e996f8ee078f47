import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import kstest, norm

from condmodel.normal_mixture import NormalMixture

rng = np.random.default_rng(0)
Z, THETA, WEIGHTS = rng.standard_normal((150, 2)), rng.standard_normal((2, 500)), rng.dirichlet(np.ones(500))
SCALES = {
    "one": lambda rows: 0.7,
    "by component": lambda rows: np.linspace(0.1, 3, 500),
    "by row too": lambda rows: 0.1 + np.abs(rows @ THETA[::-1]),
}


def mixture(kind, rows=Z):
    return NormalMixture(rows, lambda block: (block @ THETA, SCALES[kind](block)), WEIGHTS)


@pytest.mark.parametrize("kind", SCALES)
def test_against_the_definition(kind):
    law, loc, scale = mixture(kind), Z @ THETA, SCALES[kind](Z)
    y = np.array([[-1.0], [0.3], [25], [1e6]]) + Z[:, 0]
    expected = logsumexp(norm.logpdf(y[..., None], loc, scale), axis=2, b=WEIGHTS)
    np.testing.assert_allclose(law.log_prob(y), expected, rtol=1e-11)
    np.testing.assert_allclose(law.cdf(y), norm.cdf(y[..., None], loc, scale) @ WEIGHTS)
    np.testing.assert_allclose(law.mean, loc @ WEIGHTS)
    np.testing.assert_allclose(law.variance, (loc**2 + scale**2) @ WEIGHTS - law.mean**2)
    assert (law.log_prob(np.inf) == -np.inf).all()


@given(st.floats(0, 1), st.sampled_from(list(SCALES)))
def test_icdf_inverts_cdf(q, kind):
    law = mixture(kind, Z[:3])
    np.testing.assert_allclose(law.cdf(law.icdf(q)), q, atol=1e-11)


def test_samples_follow_the_cdf():
    law = mixture("by component", Z[:2])
    assert kstest(law.cdf(law.sample(0, (1000,))).ravel(), "uniform").pvalue > 1e-3
