"""Deterministic rules for the population integrals that define a comparator."""

import numpy as np
import scipy
from scipy import special

from condmodel.errors import InputError

SOBOL_NODES = 2**16
MAX_DIMENSION = 256


def check_dimension(dimension: int) -> None:
    """Refuse an integral for which our fixed number of points would be too few."""
    if dimension > MAX_DIMENSION:
        raise InputError(
            f"The comparator of this law is an integral in {dimension} dimensions, past the limit of "
            f"{MAX_DIMENSION}. Lower d, or use an elliptical design and a response with few directions."
        )


def unit_interval(step: float = 1 / 8) -> tuple[np.ndarray, np.ndarray]:
    """The tanh-sinh rule on (0, 1), whose nodes crowd at both ends, where quantile functions are singular."""
    t = np.arange(-3.0, 3.0 + step / 2, step)
    nodes = special.expit(np.pi * np.sinh(t))
    weights = np.cosh(t) / np.cosh(np.pi / 2 * np.sinh(t)) ** 2
    return nodes, weights / weights.sum()


def unit_cube(dimension: int) -> np.ndarray:
    """A fixed scrambled Sobol sequence, for integrals in too many dimensions for a product rule."""
    check_dimension(dimension)
    return scipy.stats.qmc.Sobol(dimension, rng=0).random(SOBOL_NODES) + 2.0**-31


def sphere_coordinates(d: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """A product rule, (nodes, k) and (nodes,), for the first k coordinates of a uniform unit vector in ℝᵈ.

    Nodes crowd around zero, where a steep link has its kink.
    """
    nodes, weights = np.zeros((1, 0)), np.ones(1)
    for j in range(k):
        if d - j == 1:
            half, half_weights = np.ones(1), np.ones(1)
        else:
            # With two coordinates, unequal steps keep the nodes from lining up along a class boundary.
            levels, half_weights = unit_interval(1 / 16 if k == 1 else 1 / (7 + 2 * j))
            half = np.sqrt(special.betaincinv(0.5, (d - j - 1) / 2, levels))
        room = np.sqrt(np.maximum(1 - (nodes**2).sum(axis=1), 0))
        column = np.outer(room, np.r_[half, -half]).ravel()
        nodes = np.column_stack([np.repeat(nodes, 2 * len(half), axis=0), column])
        weights = np.outer(weights, np.r_[half_weights, half_weights] / 2).ravel()
    return nodes, weights
