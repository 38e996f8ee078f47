import numpy as np
import pytest
from scipy import integrate, stats

from compare.scenarios import designs
from compare.scenarios.finite import Rademacher, Rows
from compare.scenarios.noise import NormalNoise, OutlierNoise, StudentNoise

DESIGNS = [
    designs.Normal(3),
    designs.Normal(3, -0.6),
    designs.Sphere(3),
    designs.Leverage(3, 0.02, 8.0),
    designs.Student(3, 9.0),
    designs.HalfZero(3),
    Rademacher(3),
    Rademacher(6),
    Rows(np.random.default_rng(0).standard_t(3, (500, 3)), np.linspace(1, 3, 500)),
]
NOISES = [NormalNoise(), *map(StudentNoise, (2.05, 3.0, 5.0, 200.0)), OutlierNoise(0.05, 30.0)]


@pytest.mark.parametrize("design", DESIGNS, ids=lambda design: type(design).__name__)
def test_samples_and_weighted_points_follow_the_same_law(design):
    def features(X):
        return np.column_stack([X[:, 0], X[:, 0] ** 2, X[:, 0] * X[:, 1], np.cos(X[:, 2])])

    rng = np.random.default_rng(1)
    X = design.sample(200_000, rng)
    draws = [design.points(20, rng) for _ in range(1500)]
    sampled, weighted = features(X), np.array([weights @ features(points) for points, weights in draws])
    assert draws[0][1].sum() == pytest.approx(1)
    assert np.linalg.norm(X, axis=1).max() <= design.radius * (1 + 1e-12)
    gap = np.abs(sampled.mean(axis=0) - weighted.mean(axis=0))
    assert (gap <= 4.5 * np.hypot(stats.sem(sampled), stats.sem(weighted)) + 1e-10).all()
    gap = np.abs(sampled.mean(axis=0)[1:3] - design.second_moment[0, :2])
    assert (gap <= 4.5 * stats.sem(sampled)[1:3] + 1e-12).all()


def test_rare_rows_are_in_every_set_of_points():
    design, rng = designs.Leverage(5, 1e-4, 1000.0), np.random.default_rng(0)
    for _ in range(20):
        X, weights = design.points(128, rng)
        assert weights @ (X**2).sum(axis=1) == pytest.approx(5, rel=0.05)


def test_fewer_points_than_dimensions():
    X, _ = designs.Sphere(50).points(7, np.random.default_rng(0))
    np.testing.assert_allclose(X @ X.T, 50 * np.eye(7), atol=1e-10)


@pytest.mark.parametrize("noise", NOISES, ids=str)
def test_a_noise_rule_has_unit_mass_and_variance_whatever_its_shift(noise):
    nodes, weights = noise.rule(np.linspace(0, 0.99, 7))
    assert len(nodes) <= 40
    np.testing.assert_allclose(weights.sum(axis=0), 1, atol=2e-4)
    np.testing.assert_allclose((weights * nodes**2).sum(axis=0), 1, atol=1e-2)
    nodes, weights = noise.rule((np.arange(200) + 0.5) / 200)
    assert (weights * nodes**2).sum(axis=0).mean() == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("noise", NOISES, ids=str)
def test_a_noise_samples_its_density_and_knows_its_entropy(noise):
    logs = noise.log_prob(noise.sample(200_000, np.random.default_rng(0)))
    assert abs(logs.mean() + noise.entropy) < 4.5 * stats.sem(logs)
    assert integrate.quad(lambda t: np.exp(noise.log_prob(np.array(t))), 0, np.inf)[0] == pytest.approx(0.5)
