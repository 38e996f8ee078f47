"""Tell an exposure from its logarithm, which is what the offset of a count must be."""

import numpy as np

_PLAIN_GAIN = 10  # nats of quasi-likelihood


def is_exposure(offset: np.ndarray, y: np.ndarray) -> bool:
    """Whether a mean proportional to the column fits the counts better than one proportional to its square.

    It must also plainly beat a constant, and exp(offset/2): counts often grow more slowly than an exposure.
    """
    if offset.min() <= 0 or not y.any():
        return False
    logs = np.vstack([np.outer([1, 2, 0], np.log(offset)), offset / 2])
    logs -= np.logaddexp.reduce(logs, axis=1, keepdims=True)
    (own, square, *others), means = logs @ y, y.sum() * np.exp(logs[0])
    dispersion = max(1.0, np.mean((y - means) ** 2 / means))
    return bool(own > square and own - max(others) > _PLAIN_GAIN * dispersion)
