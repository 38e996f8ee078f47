"""The rivals on each family, against statsmodels, and on a family that is registered by the test."""

from dataclasses import dataclass

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from compare.baselines import LaplaceRegressor, MLEClassifier, MLERegressor, RidgeRegressor
from condmodel.errors import FitError, InputError
from condmodel.families import FAMILIES, Family
from condmodel.families.standard import ScipyLaw
from improper import SMPRegressor


def counts(n=200, level=0.0):
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(n, 2)), rng.normal(size=n) / 2
    y = rng.poisson(np.exp(level + X @ [0.5, -0.3] + offset) * rng.gamma(2, 0.5, n))
    return X, y, offset, rng.integers(1, 4, n)


@pytest.mark.parametrize(
    ("model", "family", "level"),
    [
        (MLERegressor(), sm.families.Gaussian(), 0),
        (MLEClassifier(), sm.families.Binomial(), 0),
        (MLERegressor(family="poisson"), sm.families.Poisson(), 0),
        (MLERegressor(family="poisson"), sm.families.Poisson(), 20),
        (MLERegressor(0.5, family="negative-binomial"), sm.families.NegativeBinomial(alpha=0.25), 0),
        (MLERegressor(0.5, family="negative-binomial"), sm.families.NegativeBinomial(alpha=0.25), 20),
    ],
)
def test_the_mle_with_weights_and_offsets_is_that_of_statsmodels(model, family, level):
    X, y, offset, weights = counts(level=level)
    y = np.minimum(y, 1) if isinstance(model, MLEClassifier) else y
    peer = sm.GLM(y, sm.add_constant(X), family, offset=offset, freq_weights=weights).fit(tol=1e-12)
    model.fit(X, y, sample_weight=weights, offset=offset)
    np.testing.assert_allclose(np.append(model.intercept_, model.coef_), peer.params, atol=1e-6)
    law = model.predict_dist(X, offset)
    np.testing.assert_allclose(law.mean, peer.fittedvalues, rtol=1e-5)
    if isinstance(family, sm.families.Gaussian):
        assert model.noise_scale_**2 == pytest.approx(peer.scale)
    else:
        assert weights @ law.log_prob(y) == pytest.approx(peer.llf)


def test_the_negative_binomials_dispersion_is_that_of_statsmodels():
    X, y, offset, _ = counts()
    peer = sm.NegativeBinomial(y, sm.add_constant(X), offset=offset).fit(method="newton", disp=0)
    model = MLERegressor(family="negative-binomial").fit(X, y, offset=offset)
    np.testing.assert_allclose(
        [model.intercept_, *model.coef_, model.noise_scale_**2], peer.params, atol=1e-5
    )


def test_a_level_whose_counts_are_all_zero_has_no_mle():
    with pytest.raises(FitError, match="all 0"):
        MLERegressor(family="poisson").fit([[0.0], [0], [1], [1]], [0, 0, 2, 3])


@dataclass(frozen=True)
class Gamma(Family):
    """Mean exp(eta), and a coefficient of variation `scale`."""

    scale: float = 1.0
    name, response = "gamma", "real"

    def log_prob(self, eta, y, xp=np):
        return stats.gamma.logpdf(y, self.scale**-2, scale=np.exp(eta[..., 0]) * self.scale**2)

    def gradient(self, eta, y, xp=np):
        return (y[..., None] * xp.exp(-eta) - 1) / self.scale**2

    def curvature(self, eta, y=None, xp=np):
        return (xp.ones_like(eta) if y is None else y[..., None] * xp.exp(-eta))[..., None] / self.scale**2

    def predictive(self, eta):
        return ScipyLaw(stats.gamma, {"a": self.scale**-2, "scale": np.exp(eta[:, 0]) * self.scale**2})


@pytest.mark.parametrize("rival", [MLERegressor, RidgeRegressor, LaplaceRegressor])
def test_a_family_needs_only_its_class_and_its_registration(monkeypatch, rival):
    monkeypatch.setitem(FAMILIES, "gamma", Gamma())
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 2))
    truth = stats.gamma(4, scale=np.exp(5 + X[:, 0]) / 4)
    y = truth.rvs(random_state=rng)
    law = rival(family="gamma").fit(X[:300], y[:300]).predict_dist(X)
    # Four parameters on 300 rows cost χ²₄/600 nats, which is under 0.03 but once in a thousand.
    assert np.mean((truth.logpdf(y) - law.log_prob(y))[300:]) < 0.03
    with pytest.raises(InputError, match="gamma family cannot give"):
        rival(family="gamma").fit(X, -y)
    with pytest.raises(InputError, match="gamma family"):
        SMPRegressor(family="gamma").fit(X, y)


@pytest.mark.parametrize("kind", [MLERegressor, RidgeRegressor, LaplaceRegressor, SMPRegressor])
def test_a_negative_binomial_fits_poisson_counts_in_the_millions(kind):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(30, 2))
    mean = np.exp(16 + 0.3 * X[:, 0])
    law = kind(family="negative-binomial").fit(X, rng.poisson(mean)).predict_dist(X[:3])
    np.testing.assert_allclose(law.mean, mean[:3], rtol=5e-4)
    assert (law.variance < 2.5 * mean[:3]).all()


@pytest.mark.parametrize("kind", [MLERegressor, SMPRegressor])
def test_an_exposure_in_place_of_its_log_is_pointed_out(kind):
    X, y, offset, _ = counts(level=1.0)
    with pytest.warns(UserWarning, match="Pass its log"):
        kind(family="poisson").fit(X, y, offset=5 * np.exp(offset))
