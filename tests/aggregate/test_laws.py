"""The warped law, the noise law and the resolution of y."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aggregate import noise
from aggregate.heaps import Resolution
from aggregate.posterior import Moments
from aggregate.warps import Warp, Warped


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from([0, 0.5, -4, 64, 3000]), st.floats(-8, 12), st.sampled_from([1e-5, 0.01, 0.5, 3, 100]))
def test_moments_are_those_of_quadrature(bend, loc, scale):
    warp = Warp.standardising(np.random.default_rng(0).lognormal(size=50), np.array(bend))
    locs, scales, shares = loc + scale * np.array([0, 1]), scale * np.array([1, 2]), np.array([0.7, 0.3])
    law, t = Warped(warp, locs[None], scales[None], shares), np.linspace(-12, 12, 200_001)
    y, mass = warp.inverse(locs[:, None] + scales[:, None] * t), np.outer(shares, np.exp(-t * t / 2))
    mean = np.average(y, weights=mass)
    variance = np.average((y - mean) ** 2, weights=mass)
    assert law.mean[0] == pytest.approx(mean, abs=1e-4 * np.sqrt(variance))
    assert law.variance[0] == pytest.approx(variance, rel=1e-3)
    np.testing.assert_allclose(warp(y[0]), locs[0] + scales[0] * t, atol=1e-8)


def test_the_noise_objective_has_the_slope_and_density_that_it_claims():
    rng = np.random.default_rng(0)
    experts = Moments(rng.normal(size=(3, 40)), rng.lognormal(size=(3, 40)))
    rows, z = noise.NoiseRows(experts, rng.normal(size=(40, 2)), np.full(40, 0.6)), rng.standard_t(3, 40)
    objective = noise.NoiseObjective(rows, z, 0.7)
    theta = rng.normal(size=len(objective.usual))
    numeric = [(objective(theta + h)[0] - objective(theta - h)[0]) / 2e-6 for h in 1e-6 * np.eye(len(theta))]
    np.testing.assert_allclose(objective(theta)[1], numeric, atol=1e-5)
    grid = np.linspace(-400, 400, 4001)
    masses = sum(np.exp(objective.law(0 * theta).log_density(rows, np.full(40, at))) for at in grid) * 0.2
    np.testing.assert_allclose(masses, 1, atol=1e-6)


def test_resolution_finds_grids_and_heaps_and_nothing_else():
    rng = np.random.default_rng(0)
    y = rng.normal(50, 15, 500)
    assert Resolution.of(y)(y).max() == 0
    tenths = np.round(y / 3) * 0.1 + 0.1 * (both := rng.integers(3, size=500)) - 0.1 * both
    assert Resolution.of(tenths).step == pytest.approx(0.1)
    heaped = np.where(rng.random(500) < 0.8, 5 * np.round(y / 5), np.round(y))
    assert Resolution.of(heaped)(np.array([45.0, 50, 55])).min() >= 3
    zeros = Resolution.of(np.maximum(y - 50, 0))
    assert zeros(np.array([0.0]))[0] > 2 and zeros(np.array([40.0]))[0] < 0.1
