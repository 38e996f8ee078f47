"""SMP's prediction in each of many rounds: (34) from the rows before, at the round's own row."""

import numpy as np

from condmodel.families import log_softmax
from condmodel.fitting.sequence import least_squares, minimisers
from condmodel.predictive import Normal
from condmodel.rounds import Rounds
from improper.gaussian import Query, moments


def of_classes(rounds: Rounds, factor: float, tol: float) -> np.ndarray:
    """The log probability of each round's label. `factor` multiplies the log odds."""
    family = rounds.problem.family
    labels = np.arange(family.outputs + 1)
    # With two classes, the slopes of the two virtual losses add up to less than 1.
    thetas = minimisers(
        rounds.problem, rounds.precisions, len(labels), tol / (min(family.outputs, 2) * max(factor, 1))
    ).swapaxes(0, 1)
    terms = family.log_prob(rounds.predictors(thetas), labels[:, None])
    terms -= rounds.lams * np.einsum("cijk,cijk->ci", thetas, thetas)
    return log_softmax(factor * terms.T)[np.arange(len(rounds.y)), rounds.y]


def of_numbers(rounds: Rounds) -> np.ndarray:
    """The log density of each round's response, in the Gaussian model."""
    (theta, gain), sigma = least_squares(rounds.problem, rounds.precisions), rounds.problem.noise_scale
    ridge = 2 * rounds.lams * sigma**2
    fitted, leverage = np.vecdot(rounds.Z, theta), np.vecdot(rounds.Z, gain)
    query = Query(fitted, 1 + leverage, 1 + ridge * np.vecdot(gain, gain), np.vecdot(theta, gain))
    return Normal(*moments(query, ridge, sigma)).log_prob(rounds.y)
