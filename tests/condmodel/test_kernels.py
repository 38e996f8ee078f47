import numpy as np
import pytest
from scipy.stats import norm, rankdata
from sklearn.gaussian_process.kernels import Matern

from condmodel import kernels

A, B = np.split(np.random.default_rng(0).normal(size=(12, 3)), [7])


@pytest.mark.parametrize("length", [None, 0.01, np.array([0.5, 1, 4])])
def test_matern_is_scikit_learns(length):
    expected = Matern(np.sqrt(3) if length is None else length, nu=2.5)
    np.testing.assert_allclose(kernels.matern(A, B, length), expected(A, B), atol=1e-12)
    np.testing.assert_allclose(kernels.matern(A, A, length), expected(A), atol=1e-9)


def test_additive_is_its_formula():
    def one(a, b):
        waves = (
            np.cos(np.pi * k * norm.cdf([a, b])).prod() / k**2 for k in range(1, kernels.FREQUENCIES + 1)
        )
        return a * b + 2 * sum(waves)

    assert kernels.additive(A, B)[2, 3] == pytest.approx(np.mean(list(map(one, A[2], B[3]))))


def test_ranks_are_middle_levels_and_stay_within_them():
    X = np.round(A)
    ranks = kernels.Ranks.fit(X)
    np.testing.assert_allclose(ranks(X), (rankdata(X, axis=0) - 0.5) / len(X))
    np.testing.assert_allclose(ranks(X + 100)[0], ranks(X).max(axis=0))
