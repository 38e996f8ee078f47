from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import root
from scipy.special import log_softmax, roots_hermitenorm, softmax

from compare.baselines import AIOLIClassifier, BallClassifier, FOLKLOREClassifier, GAFClassifier
from compare.baselines.surrogates import flattening
from condmodel import online_loss
from condmodel.families import Softmax

PLAIN = {"fit_intercept": False, "standardize": False}
RIVALS = [(AIOLIClassifier, 2), (FOLKLOREClassifier, 3), (GAFClassifier, 3)]


def sample(n, classes, seed=0):
    """Rows on the unit circle."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 2))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    return X, (X @ np.eye(2, classes) * 1.5 + rng.gumbel(size=(n, classes))).argmax(axis=1)


def literal(rival, X, y, query, B, C):
    """Each round's law at its row and at the query, with a vector for each class, and Q as a matrix."""
    beta, A = 1 / (1 + B + np.log(C) / 2), 4 / B**2 * np.eye(2 * C)  # ‖θ‖² = 2‖W‖²
    b, (nodes, weights) = np.zeros(2 * C), roots_hermitenorm(16)
    grid = np.indices([16] * C).reshape(C, -1).T

    def law(x, t):
        J = np.kron(np.eye(C), x)
        u, V = J @ np.linalg.solve(A, b), J @ np.linalg.solve(A, J.T)
        if rival is FOLKLOREClassifier:
            return softmax(root(lambda z: u + np.diag(V) / 2 - V @ softmax(z) - z, u, tol=1e-12).x)
        logits = u + nodes[grid] @ np.linalg.cholesky(V).T
        mean = np.average(softmax(logits, axis=1), axis=0, weights=weights[grid].prod(axis=1))
        return mean + (1 / C - mean) / (t + 2) ** 2

    played, asked = [], [law(query, 0)]
    for t, (x, label) in enumerate(zip(X, y, strict=True)):
        J, seen = np.kron(np.eye(C), x), np.eye(C)[label]
        played.append(law(x, t))
        z = np.log(played[-1])
        if rival is GAFClassifier:
            slope = lambda W: A @ W - b + J.T @ (softmax(J @ W) - seen)  # noqa: B023, E731
            z = J @ root(slope, np.zeros(2 * C), tol=1e-12).x
        p = softmax(z)
        H = beta * (np.diag(p) - np.outer(p, p))
        A, b = A + J.T @ H @ J, b + J.T @ (H @ z - p + seen)
        asked.append(law(query, t + 1))
    return np.array(played), np.array(asked)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("rival", [FOLKLOREClassifier, GAFClassifier])
def test_against_a_literal_implementation(rival, classes):
    (X, y), query = sample(25, classes), np.array([0.3, -0.8])
    played, asked = literal(rival, X, y, query, 3.0, classes)
    close = {"abs": 3e-3 if (rival, classes) == (GAFClassifier, 3) else 1e-5}  # 1,024 quasi-random nodes
    model = rival(3.0, 1.0, **PLAIN)
    assert np.exp(-online_loss(model, X, y)) == pytest.approx(played[np.arange(25), y], **close)
    assert model.fit(X, y).predict_proba([query])[0] == pytest.approx(asked.mean(axis=0), **close)
    assert replace(model, average=False).fit(X, y).predict_proba([query])[0] == pytest.approx(
        asked[-1], **close
    )


@pytest.mark.parametrize(("rival", "classes"), RIVALS)
def test_partial_fit_plays_the_rounds_whose_mean_is_the_batch_form(rival, classes):
    X, y = sample(12, classes)
    model, asked = rival(3.0, 1.0, np.arange(classes), average=False, **PLAIN), []
    for t in range(12):
        asked.append(model.partial_fit(X[t : t + 1], y[t : t + 1]).predict_proba(X))
    rounds = np.arange(1, 12)
    assert -np.log(np.array(asked)[rounds - 1, rounds, y[1:]]) == pytest.approx(online_loss(model, X, y)[1:])
    mean = (1 / classes + np.sum(asked, axis=0)) / 13
    assert replace(model, average=True).fit(X, y).predict_proba(X) == pytest.approx(mean, abs=3e-3)


@pytest.mark.parametrize("classes", [2, 3, 10])
@pytest.mark.parametrize("reach", [0.1, 1, 5, 30])
def test_the_surrogate_lies_below_the_loss_on_the_ball(classes, reach):
    """Wherever it is expanded. `reach` is BR, which bounds the norm of the predictor on the ball."""
    rng, family = np.random.default_rng(0), Softmax(classes)
    eta, anchor = rng.standard_normal((2, 4000, classes - 1))
    eta *= reach * rng.random((4000, 1)) ** 0.1 / np.linalg.norm(eta, axis=1, keepdims=True)
    anchor = anchor * 10 ** rng.uniform(-2, 2, (4000, 1)) + eta * rng.uniform(-2, 2, (4000, 1))
    y, gap = rng.integers(classes, size=4000), eta - anchor
    linear = -family.log_prob(anchor, y) - np.vecdot(family.gradient(anchor, y), gap)
    square = np.vecdot(gap, np.matvec(family.curvature(anchor), gap)) / 2
    loss = -log_softmax(eta @ family.contrasts, axis=1)[np.arange(4000), y]
    assert (linear + flattening(reach, 1, classes) * square <= loss + 1e-10).all()
    assert reach < 5 or (linear + square > loss + 1e-6).any()


@pytest.mark.parametrize(("rival", "classes"), RIVALS)
def test_regret_grows_as_the_logarithm(rival, classes):
    """It gains at most dK/(2β) as log n gains 1."""
    (X, y), B = sample(1600, classes), 3.0
    losses = online_loss(rival(B, 1.0, **PLAIN), X, y).cumsum()
    regrets = [
        losses[n - 1] + BallClassifier(B, **PLAIN).fit(X[:n], y[:n]).predict_dist(X[:n]).log_prob(y[:n]).sum()
        for n in (100, 400, 1600)
    ]
    ceiling = 2 * (classes - 1) / flattening(B, 1, classes) / 2 * np.log(4)
    assert (np.diff(regrets) > 0).all() and (np.diff(regrets) < ceiling).all()
