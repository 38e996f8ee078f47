"""Projection estimators and penalties against their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compare.selection import (
    Collection,
    Regressogram,
    Span,
    SubsetRegressor,
    choose,
    column_subsets,
    fourier,
    regressograms,
    slope_variance,
)
from condmodel.errors import InputError

seeds = st.integers(0, 2**32)


def test_a_regular_partition_when_the_pieces_do_not_divide_n():
    np.testing.assert_allclose(Regressogram.regular(5, 2).fit([1, 3, 0, 3, 9]), [2, 2, 4, 4, 4])


@given(seeds)
def test_a_regressogram_is_regression_on_indicators(seed):
    rng = np.random.default_rng(seed)
    labels, Y = rng.integers(9, size=15), rng.normal(size=(3, 15))
    steps, span = Regressogram.of(labels), Span.of(np.eye(9)[labels])
    assert steps.dimension == span.dimension == len(set(labels))
    np.testing.assert_allclose(steps.fit(Y), span.fit(Y), atol=1e-12)


@given(seeds)
def test_the_risk_splits_on_every_sample(seed):
    F, noise = np.random.default_rng(seed).normal(size=(2, 24))
    for collection in (regressograms(24), fourier(24)):
        risks = collection.risks(F + noise, F)
        np.testing.assert_allclose(collection.split(F + noise, F).total, risks)
        assert risks[collection.oracle(F + noise, F)] == risks.min()


def test_fourier_models_have_their_numerical_rank():
    dimensions = fourier(200, 40).dimensions
    assert (dimensions[9], dimensions[39]) == (20, 64)
    assert fourier(12).dimensions[-1] == 12


def test_listing_the_subsets_agrees_with_the_search():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 6))
    y = X[:, :3].sum(1) / 2 + rng.normal(size=40)
    collection = column_subsets(X + 1e8)
    chosen = collection.labels[collection.select(y, noise_scale=1.0)]
    assert list(chosen) == np.flatnonzero(SubsetRegressor(noise_scale=1.0).fit(X, y).support_).tolist()
    assert column_subsets(np.c_[X[:, 0], 2 * X[:, 0]], intercept=False).dimensions.tolist() == [0, 1, 1, 1]


@given(seeds)
def test_the_slope_constant_is_where_the_dimension_collapses(seed):
    collection = regressograms(30)
    risks = collection.empirical_risks(np.random.default_rng(seed).normal(size=30))
    constant, sizes = slope_variance(risks, collection.dimensions, 30), collection.dimensions
    before, after = (sizes[choose(risks, constant * factor * sizes / 30)] for factor in (1 - 1e-9, 1 + 1e-9))
    assert after <= 15 < before


def test_the_slope_heuristics_needs_no_noise_scale():
    collection = regressograms(300)
    Y = np.repeat([0, 5, -5], 100) + np.random.default_rng(1).normal(size=(50, 300))
    variances = slope_variance(collection.empirical_risks(Y), collection.dimensions, 300)
    assert 0.9 < variances.mean() < 1.3  # The jump comes a little after σ².
    np.testing.assert_array_equal(collection.select(Y), collection.select(1e6 * Y))
    assert np.median(collection.dimensions[collection.select(Y)]) == 3


@pytest.mark.parametrize(
    "call",
    [
        lambda: regressograms(0),
        lambda: regressograms(5).select([1, 2, 3], 1.0),
        lambda: regressograms(3).select([1, 2, np.nan], 1.0),
        lambda: fourier(100_000),
        lambda: column_subsets(np.ones((50, 40))),
        lambda: Collection([Regressogram.regular(4, 2), Regressogram.regular(5, 2)]),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(InputError):
        call()


def test_a_span_survives_a_failure_of_the_fast_svd(monkeypatch):
    def fail(*arguments, **keywords):
        raise np.linalg.LinAlgError("SVD did not converge")

    expected = fourier(12).dimensions
    monkeypatch.setattr(np.linalg, "svd", fail)
    assert fourier(12).dimensions.tolist() == expected.tolist()
