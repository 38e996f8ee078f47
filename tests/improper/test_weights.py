"""Weights and offsets in SMP and the rivals, against repeated rows, literal refits and statsmodels."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_expit, log_softmax
from sklearn.base import clone, is_classifier

from compare import baselines
from condmodel.errors import InputError
from improper import SMPClassifier, SMPRegressor

PLAIN = {"fit_intercept": False, "standardize": False}


def sample(n, d, classes, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) + rng.normal(size=(n, 1))
    y = X[:, 0] + 2 * rng.normal(size=n)
    return X, np.digitize(y, [0, 1.5][: classes - 1]) if classes else y, rng


@pytest.mark.parametrize("shape", [(60, 3), (12, 80)])
@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (SMPClassifier(calibrate=True), 2),
        (SMPClassifier(), 3),
        (SMPClassifier(1e-5, standardize=False), 3),
        (SMPRegressor(), 0),
        (SMPRegressor(standardize=False), 0),
        (SMPRegressor("theory"), 0),
        (baselines.RidgeClassifier(), 2),
        (baselines.RidgeRegressor(), 0),
        (baselines.LaplaceClassifier(), 3),
        (baselines.LaplaceRegressor(), 0),
        (baselines.BallClassifier(), 2),
    ],
    ids=str,
)
def test_a_weight_counts_as_copies(model, classes, shape):
    (X, y, rng), (queries, answers, _) = sample(*shape, classes), sample(9, shape[1], classes, seed=1)
    weights = rng.integers(1, 4, len(y))
    weighted = clone(model).fit(X, y, sample_weight=weights).predict_dist(queries)
    repeated = clone(model).fit(X.repeat(weights, axis=0), y.repeat(weights)).predict_dist(queries)
    np.testing.assert_allclose(weighted.log_prob(answers), repeated.log_prob(answers), atol=2e-5)


def literal(X, y, weights, offset, lam, query, shift):
    terms = []
    for label in 0, 1:
        rows, signs = np.vstack([X, query]), 2 * np.append(y, label) - 1
        counts, offsets = np.append(weights, 1), np.append(offset, shift)

        def loss(theta, rows=rows, signs=signs, counts=counts, offsets=offsets):
            log_probs, penalty = log_expit(signs * (rows @ theta + offsets)), counts.sum() * lam
            slope = rows.T @ (counts * signs * np.expm1(log_probs)) + 2 * penalty * theta
            return penalty * theta @ theta - counts @ log_probs, slope

        theta = minimize(loss, np.zeros(len(query)), jac=True, method="BFGS", tol=1e-11).x
        terms.append(log_expit(signs[-1] * (query @ theta + shift)) - lam * theta @ theta)
    return log_softmax(terms)


# Few rows take exact passes or the safeguard; many rows and queries take the polynomials and float32.
@pytest.mark.parametrize(("n", "d", "lam"), [(5, 4, 1e-5), (30, 3, 0.02), (400, 2, 1e-3), (300, 25, 1e-3)])
def test_weighted_smp_with_offsets_matches_literal_refits(n, d, lam):
    (X, y, rng), queries = sample(n, d, 2), sample(400, d, 2, seed=1)[0]
    weights, offset, shifts = rng.lognormal(size=n), rng.normal(1, 1, n), rng.normal(1, 1, 400)
    model = SMPClassifier(lam, classes=[0, 1], **PLAIN).fit(X, y, sample_weight=weights, offset=offset)
    expected = [literal(X, y, weights, offset, lam, queries[k], shifts[k]) for k in range(12)]
    np.testing.assert_allclose(model.predict_log_proba(queries, shifts)[:12], expected, atol=1.5e-5)


@pytest.mark.parametrize(
    "model", [SMPClassifier(calibrate=True), SMPRegressor(), baselines.LaplaceClassifier()], ids=str
)
def test_a_tuned_intercept_absorbs_a_constant_in_the_offset(model):
    X, y, rng = sample(50, 3, 2 * is_classifier(model))
    offset = rng.normal(size=50)
    laws = [clone(model).fit(X, y, offset=offset + c).predict_dist(X, offset + c) for c in (0, 25)]
    np.testing.assert_allclose(laws[0].log_prob(y), laws[1].log_prob(y), atol=2e-5)


def test_virtual_fits_with_an_offset_give_the_numerators():
    X, y, rng = sample(40, 2, 2)
    offset = rng.normal(3, 1, 40)
    model = SMPClassifier(0.0).fit(X, y, offset=offset)
    fits = model.virtual_fits(X[:3], offset[:3])
    eta = np.einsum("qlj,qj->ql", fits.coef, X[:3]) + fits.intercept + offset[:3, None]
    expected = log_softmax(log_expit(eta * [-1, 1]), axis=1)
    np.testing.assert_allclose(model.predict_log_proba(X[:3], offset[:3]), expected, atol=1e-5)
    with pytest.raises(InputError, match="offset"):
        model.leverage(X)


def test_firth_counts_a_weight_as_copies():
    model = baselines.FirthClassifier().fit([[0.0], [0], [1]], [0, 1, 1], sample_weight=[2, 2, 3])
    assert model.coef_.item() == pytest.approx(np.log(7))


def test_weights_that_add_up_to_one_are_named_as_the_cause():
    X, y, _ = sample(20, 2, 0)
    with pytest.raises(InputError, match="weights that add up to 1"):
        SMPRegressor().fit(X, y, sample_weight=np.full(20, 0.05))
