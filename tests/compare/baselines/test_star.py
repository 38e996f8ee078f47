import numpy as np
import pytest
from scipy.special import expit

from compare.baselines import BallClassifier, StarClassifier

PLAIN = {"fit_intercept": False, "standardize": False}


def mean_log_prob(model, X, y):
    return model.fit(X, y).predict_dist(X).log_prob(y).mean()


def sample(seed, d, n=40):
    """Nearly separable rows, some of whose labels are flipped."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d)) + seed % 2
    return X, (X.sum(axis=1) + 0.3 * rng.logistic(size=n) > 0) ^ (rng.random(n) < 0.1 * (1 + seed % 4))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("d", [1, 2])
def test_no_point_of_a_grid_is_likelier(d, seed):
    (X, y), radius = sample(seed, d), 2.0 + 3 * (seed % 3)
    angles = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    ways = np.array([[1.0], [-1.0]]) if d == 1 else np.column_stack([np.cos(angles), np.sin(angles)])
    grid = (np.linspace(0, radius, 400 if d == 1 else 12)[:, None, None] * ways).reshape(-1, d)
    selected = np.exp(BallClassifier(radius, **PLAIN).fit(X, y).predict_dist(X).log_prob(y))
    others = expit((grid @ X.T) * (2 * y - 1))
    best = max(np.log((1 - a) * selected + a * others).mean(axis=1).max() for a in np.linspace(0, 1, 51))
    model = StarClassifier(radius, **PLAIN)
    assert best - 1e-9 <= mean_log_prob(model, X, y) < best + 0.005
    assert np.linalg.norm(model.thetas_, axis=(1, 2)).max() <= radius * (1 + 1e-9)


def test_with_three_classes_it_beats_the_fit_that_it_starts_from():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((150, 2))
    y = np.where(rng.random(150) < 0.3, rng.integers(3, size=150), np.digitize(X[:, 0], [-0.5, 0.5]))
    assert mean_log_prob(StarClassifier(8.0), X, y) > mean_log_prob(BallClassifier(8.0), X, y) + 0.005


def test_it_depends_on_the_counts_alone():
    (X, y), counts = sample(1, 2, n=12), np.arange(1, 13)
    weighted = StarClassifier(5.0, **PLAIN).fit(X, y, sample_weight=counts)
    copied = StarClassifier(5.0, **PLAIN).fit(X.repeat(counts, axis=0)[::-1], y.repeat(counts)[::-1])
    assert weighted.predict_proba(X) == pytest.approx(copied.predict_proba(X), abs=1e-5)
