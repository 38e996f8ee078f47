import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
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


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 999), st.integers(1, 40), st.sampled_from([0.1, 1, 100]), st.sampled_from([0, 0.3, 3]))
def test_quantiles_invert_both_tails(seed, count, apart, uneven):
    rng = np.random.default_rng(seed)
    loc, scale = apart * rng.standard_normal((3, count)), rng.lognormal(0, uneven, (3, count))
    weights = rng.dirichlet(np.ones(count))
    law = NormalMixture(np.zeros((3, 1)), lambda Z: (loc, scale), weights)
    for tail in 1e-250, 2.0**-40, 2.0**-10, 0.25, 0.5:
        np.testing.assert_allclose(stats.norm.cdf(law.icdf(tail)[:, None], loc, scale) @ weights, tail, 1e-8)
        if 1 - tail < 1:
            above = stats.norm.sf(law.icdf(1 - tail)[:, None], loc, scale) @ weights
            np.testing.assert_allclose(above, tail, 1e-8)
    assert law.icdf([[0], [1]]).tolist() == [[-np.inf] * 3, [np.inf] * 3]
