"""The paths that many classes or many coefficients take, against the plain ones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax, softmax

from condmodel.families import Softmax, class_family
from condmodel.fitting import newton
from condmodel.fitting.objective import Objective
from condmodel.fitting.products import Spreads, weighted_gram
from improper import SMPClassifier
from improper.classes import gradients, labels
from tests.improper import literal
from tests.improper.samples import PLAIN, labelled
from tests.improper.test_bound import base_fit, points, true_gradient


@pytest.mark.parametrize(("d", "K"), [(70, 1), (3, 1), (3, 5), (9, 2)])
def test_grams_and_spreads_are_their_definitions(d, K):
    rng = np.random.default_rng(0)
    Z, roots, upper = (
        rng.normal(size=(6, d)),
        rng.normal(size=(6, K, K)),
        np.triu(rng.normal(size=(d * K,) * 2)),
    )
    weights, maps = roots @ roots.mT, np.stack([np.kron(z, np.eye(K)) for z in Z])
    assert weighted_gram(Z, weights) == pytest.approx(np.sum(maps.mT @ weights @ maps, axis=0))
    assert Spreads(upper.reshape(d, K, -1))(Z) == pytest.approx(maps @ upper @ upper.T @ maps.mT)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(classes=st.integers(3, 12), size=st.sampled_from([0.01, 0.3, 1, 100, 1e5]), seed=st.integers(0, 999))
def test_every_label_meets_its_equation(classes, size, seed):
    rng = np.random.default_rng(seed)
    log_probs = log_softmax(3 * rng.normal(size=(4, classes)), axis=1)
    maps = labels.centred_contrasts(Softmax(classes).contrasts, log_probs) @ rng.normal(
        size=(classes - 1, 15)
    )
    fits = labels.Labels.of(log_probs, spread := size**2 * maps @ maps.mT)
    kept = np.flatnonzero(np.arange(4 * classes) % 5 > 1)[classes // 2 :]
    fits, (queries, own) = fits.take(kept)[0], np.divmod(kept, classes)
    with np.errstate(all="ignore"):
        u, force = fits.balance(fits.offset, 2.0, np.minimum(fits.offset, 0), 1e-10)
    assert force == pytest.approx(softmax(u, axis=0) - np.eye(classes)[:, own], abs=1e-12)
    left = u + np.einsum("bkl,lb->kb", spread[queries], force) / 2 - log_probs[queries].T
    assert np.ptp(left, axis=0).max() < 1e-9 * max(1, size)


def test_the_pass_by_logits():
    base = base_fit({"rows": 400, "columns": 3}, 9)
    delta = points(base, 150)
    truth = np.column_stack([true_gradient(base, one) for one in delta.T])
    assert gradients.exact(base).gradient(delta) == pytest.approx(truth, abs=1e-12)
    assert gradients.rough_softmax(base).gradient(delta) == pytest.approx(truth, abs=1e-4)


@pytest.mark.parametrize(("lam", "tol"), [(1e-2, 1e-5), (1e-6, 1e-5), (1e-3, 1e-10)])
def test_twelve_classes_with_one_absent_are_literal_refits(lam, tol):
    X, y, queries = labelled(90, 3, 11, signal=4, queries=70)
    queries[1] *= 300
    model = SMPClassifier(lam, classes=range(12), tol=tol, **PLAIN).fit(X, y)
    expected = literal.log_probs(X, y, 12, lam, queries[:2])
    np.testing.assert_allclose(model.predict_log_proba(queries)[:2], expected, atol=tol, rtol=1e-12)


@pytest.mark.parametrize(("d", "classes", "precision"), [(200, 2, 1.0), (200, 2, 1e-6), (20, 10, 0.1)])
def test_quasi_newton_steps_end_at_the_minimiser_with_its_own_hessian(d, classes, precision):
    X, y, _ = labelled(150, d, classes)
    near = newton.fit(Objective(class_family(classes), X, y, 5 * precision))
    objective = Objective(class_family(classes), X, y, precision)
    for found in newton.fit(objective), newton.fit(objective, near.theta, near=near):
        hessian = objective.hessian(eta := objective.predictor(found.theta))
        gradient = objective.gradient(found.theta, eta).ravel()
        assert gradient @ np.linalg.solve(hessian, gradient) < 1e-19
        assert found.factor.T @ found.factor == pytest.approx(hessian, abs=1e-12 * hessian.max())
