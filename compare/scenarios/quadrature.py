"""Deterministic rules for the population integrals that define a comparator."""

import numpy as np
from scipy import special

SOBOL_NODES = 2**16


def unit_interval(step: float = 1 / 8) -> tuple[np.ndarray, np.ndarray]:
    """The tanh-sinh rule on (0, 1), whose nodes crowd at both ends, where quantile functions are singular."""
    t = np.arange(-3.0, 3.0 + step / 2, step)
    nodes = special.expit(np.pi * np.sinh(t))
    weights = np.cosh(t) / np.cosh(np.pi / 2 * np.sinh(t)) ** 2
    return nodes, weights / weights.sum()


def unit_cube(dimension: int) -> np.ndarray:
    """A fixed scrambled Sobol sequence, for integrals in too many dimensions for a product rule."""
    from scipy.stats import qmc  # scipy.stats is slow to import, and most scenarios never get here

    return qmc.Sobol(dimension, rng=0).random(SOBOL_NODES) + 2.0**-31


def sphere_coordinates(d: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """A product rule, (nodes, k) and (nodes,), for the first k coordinates of a uniform unit vector in ℝᵈ.

    Nodes crowd around zero, where a steep link has its kink.
    """
    nodes, weights = np.zeros((1, 0)), np.ones(1)
    for j in range(k):
        if d - j == 1:
            half, half_weights = np.ones(1), np.ones(1)
        else:
            levels, half_weights = unit_interval(1 / 16 if k == 1 else 1 / 5)
            half = np.sqrt(special.betaincinv(0.5, (d - j - 1) / 2, levels))
        room = np.sqrt(np.maximum(1 - (nodes**2).sum(axis=1), 0))
        column = np.outer(room, np.r_[half, -half]).ravel()
        nodes = np.column_stack([np.repeat(nodes, 2 * len(half), axis=0), column])
        weights = np.outer(weights, np.r_[half_weights, half_weights] / 2).ravel()
    return nodes, weights
