"""A predictive that is the mean of independent Monte Carlo parts. The parts lie along the first axis."""

import numpy as np


def log_mean(logs: np.ndarray) -> np.ndarray:
    """The log density of the parts' mean, from their own."""
    return np.logaddexp.reduce(logs, axis=0) - np.log(len(logs))


def jackknife_loss(logs: np.ndarray) -> np.ndarray:
    """The log loss that Monte Carlo error adds to the mean's, from leaving out one part at a time."""
    without_one = np.mean([log_mean(np.delete(logs, k, axis=0)) for k in range(len(logs))], axis=0)
    return (len(logs) - 1) * (log_mean(logs) - without_one)
