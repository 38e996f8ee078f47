import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from condmodel.errors import InputError
from condmodel.predictive import Categorical, Counts, Mixture, Normal

LEVELS = np.array([1e-6, 0.025, 0.5, 0.9])


def poisson(rates, size=120):
    return Counts(stats.poisson.logpmf(np.arange(size), np.array(rates)[:, None]))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(seed=st.integers(0, 99), rows=st.integers(1, 4), count=st.integers(1, 4))
def test_a_mixture_of_normals_is_scipys(seed, rows, count):
    rng = np.random.default_rng(seed)
    loc, scale = rng.normal(size=(2, count, rows)) * 3
    weights = rng.dirichlet(np.ones(count), rows)
    law = Mixture([Normal(a, abs(b)) for a, b in zip(loc, scale, strict=True)], weights)
    y = rng.normal(size=(5, rows)) * 30
    for row in range(rows):
        parts = [stats.Normal(mu=a, sigma=abs(b)) for a, b in zip(loc[:, row], scale[:, row], strict=True)]
        exact = stats.Mixture(parts, weights=weights[row])
        assert law.log_prob(y)[:, row] == pytest.approx(exact.logpdf(y[:, row]))
        assert law.cdf(y)[:, row] == pytest.approx(exact.cdf(y[:, row]))
        assert (law.mean[row], law.variance[row]) == pytest.approx((exact.mean(), exact.variance()))
        for q in LEVELS:
            assert exact.cdf(law.icdf(q)[row]) == pytest.approx(q, rel=1e-6)
    assert (law.icdf(0) == -np.inf).all() and (law.icdf(1) == np.inf).all() and not law.discrete


def test_draws_follow_the_mixture():
    law = Mixture([Normal(np.array([0.0, 5]), 1), Normal(np.array([9.0, -5]), 2)], [[1, 3], [1, 0]])
    for ranks in law.cdf(law.sample(0, (4000,))).T:
        assert stats.kstest(ranks, "uniform").pvalue > 1e-3


def test_one_row_takes_a_list_of_values():
    law = Mixture([Normal(np.zeros(1), 1), Normal(np.zeros(1), 1)])
    assert law.icdf(LEVELS) == pytest.approx(stats.norm.ppf(LEVELS))
    assert law.log_prob([0, 1, 2]) == pytest.approx(stats.norm.logpdf([0, 1, 2]))


def test_an_infinite_component_counts_only_if_it_has_weight():
    parts = [Normal(np.zeros(2), 1), Normal(np.zeros(2), np.inf)]
    law = Mixture(parts, [[1, 0], [1, 1]])
    assert law.variance.tolist() == [1, np.inf]
    assert law.icdf(0.975) == pytest.approx([stats.norm.ppf(0.975), np.inf])


def test_counts_are_scipys():
    law, exact = poisson([0.3, 20]), stats.poisson([0.3, 20])
    y = np.array([-1, 0, 2.5, 3, 30])[:, None]
    assert law.log_prob(y) == pytest.approx(exact.logpmf(y))
    assert law.cdf(y) == pytest.approx(exact.cdf(y))
    assert (law.icdf(LEVELS[:, None]) == exact.ppf(LEVELS[:, None])).all()
    assert (law.mean, law.variance) == (pytest.approx([0.3, 20]),) * 2
    assert (law.log_prob(500) == -np.inf).all() and (law.cdf(np.inf) == 1).all()


def test_a_mixture_of_counts_has_whole_quantiles():
    law = Mixture([poisson([1, 4], 40), poisson([30, 5])], [0.7, 0.3])
    k = np.arange(120)[:, None]
    cdf = 0.7 * stats.poisson.cdf(k, [1, 4]) + 0.3 * stats.poisson.cdf(k, [30, 5])
    for q in LEVELS:
        assert (law.icdf(q) == (cdf < q).sum(axis=0)).all()


def test_a_mixture_of_labels_keeps_their_order():
    labels = np.array(["low", "medium", "high"])
    parts = [Categorical(np.log([probs]), labels) for probs in ([0.8, 0.1, 0.1], [0.2, 0.3, 0.5])]
    law = Mixture(parts)
    assert law.probs[0] == pytest.approx([0.5, 0.2, 0.3])
    assert law.cdf("medium") == pytest.approx(0.7)
    assert law.icdf(0.9) == "high" and set(law.sample(0, (99,)).ravel()) == set(labels)


def test_a_density_is_not_mixed_with_a_probability():
    with pytest.raises(InputError, match="densities"):
        Mixture([Normal(np.zeros(1), 1), poisson([1])])
