import numpy as np
import pytest
from scipy.stats import norm

from condmodel.errors import InputError
from condmodel.predictive import Categorical, Normal

PROBS = np.array([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]])


def test_normal_matches_scipy():
    loc, scale, y = np.array([1.0, -2]), np.array([0.5, 3]), np.array([[0.0, 1], [2, 3], [4, 5]])
    ours, theirs = Normal(loc, scale), norm(loc, scale)
    np.testing.assert_allclose(ours.log_prob(y), theirs.logpdf(y))
    np.testing.assert_allclose(ours.cdf(y), theirs.cdf(y))
    np.testing.assert_allclose(ours.icdf(0.9), theirs.ppf(0.9))
    np.testing.assert_allclose(ours.variance, theirs.var())
    assert np.all(np.abs(ours.sample(0, (10_000,)).mean(axis=0) - loc) < 4 * scale / 100)


def test_an_infinite_variance_has_no_density():
    law = Normal(np.array([1.0]), np.array([np.inf]))
    assert (law.log_prob(0.0)[0], law.icdf(0.5)[0], law.icdf(0.9)[0]) == (-np.inf, 1, np.inf)


def test_categorical_speaks_in_labels():
    law = Categorical(np.log(PROBS), np.array(["a", "b", "c"]))
    np.testing.assert_allclose(np.exp(law.log_prob(["c", "a"])), [0.5, 0.6])
    np.testing.assert_allclose(law.cdf("b"), [0.5, 0.9])
    assert law.icdf(0.55).tolist() == ["c", "a"]
    shares = (law.sample(0, (10_000,)) == "c").mean(axis=0)
    assert np.all(np.abs(shares - PROBS[:, 2]) < 4 * 0.5 / 100)
    with pytest.raises(InputError, match="'d' is not among"):
        law.log_prob(["a", "d"])
    with pytest.raises(InputError, match="text"):
        _ = law.mean


def test_numeric_labels_have_moments():
    law = Categorical(np.log(PROBS), np.array([-1, 0, 2]))
    np.testing.assert_allclose(law.mean, [0.8, -0.4])
    np.testing.assert_allclose(law.variance, [2.2 - 0.64, 1.0 - 0.16])


@pytest.mark.parametrize("y", [np.zeros((3, 1)), np.zeros(2), np.array([0, np.nan, 0])])
def test_a_misshapen_or_missing_response_is_refused(y):
    with pytest.raises(InputError):
        Normal(np.zeros(3), 1.0).log_prob(y)
