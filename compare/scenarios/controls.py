"""Weights for evaluation points that cancel the noise of first order in a risk.

Where the comparator misses the true mean, a fit's excess loss at x holds the term g(x)'(θ̂ − θ*), with g the
gradient of the comparator's loss. Its mean is known, but on N points it adds noise of order √(d/nN), which at
large n swamps a risk of order d/n. So g is a control variate, and so are the comparator's loss and
the true mean, which a method outside the model meets in full.

The slopes are fitted on one half of the points and applied to the other, so means stay exactly unbiased.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from compare.scenarios.designs import Design
from compare.scenarios.responses import Response, quadrature_of

POINTS_PER_CONTROL = 8


@dataclass(frozen=True, eq=False)
class Controls:
    """Functions of x whose means are zero, for the comparator `theta`."""

    response: Response
    theta: np.ndarray
    gradient: np.ndarray  # E g, which is a multiple of θ*, and zero unless a ball binds
    means: np.ndarray | None  # of the comparator's loss and of `expected`, if a rule gives them exactly

    @classmethod
    def of(cls, design: Design, response: Response, theta: np.ndarray, ball: bool) -> "Controls":
        rule, expected = quadrature_of(design, response, ball)
        eta = rule.features @ np.linalg.lstsq(rule.basis, theta)[0]
        loss, slope = _loss_and_slope(response, expected, eta)
        along = rule.weights @ (slope * eta).sum(axis=1) / max(np.vdot(theta, theta), 1e-300)
        return cls(
            response,
            theta,
            ball * along * theta,
            rule.weights @ np.c_[loss, expected] if rule.exact else None,
        )

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """(rows, controls)."""
        expected = self.response.expected(self.response.indices(X))
        loss, slope = _loss_and_slope(self.response, expected, X @ self.theta)
        gradients = (X[:, :, None] * slope[:, None, :] - self.gradient).reshape(len(X), -1)
        return gradients if self.means is None else np.c_[gradients, np.c_[loss, expected] - self.means]


def _loss_and_slope(
    response: Response, expected: np.ndarray, eta: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The part of the model's expected loss that depends on eta, and its derivative."""
    family, pairs = response.family, list(zip(*response.stand_ins(expected), strict=True))
    loss = np.sum([-share * family.log_prob(eta, y) for y, share in pairs], axis=0)
    return loss, np.sum([-share[:, None] * family.gradient(eta, y) for y, share in pairs], axis=0)


def crossed_weights(weights: Sequence[np.ndarray], controls: Sequence[np.ndarray]) -> np.ndarray:
    """Weights on two independent sets of points, given each set's own weights and controls.

    Each set's mean is corrected by its controls' error, times the slope of a regression on the other set.
    That slope is independent of the error, so the result is exactly unbiased. A few weights may be negative.
    """
    errors, crossed = [w @ values for w, values in zip(weights, controls, strict=True)], []
    for w, values, own, other in zip(weights, controls, errors, errors[::-1], strict=True):
        centred = values - own
        direction = np.linalg.lstsq(centred.T @ (w[:, None] * centred), other)[0]
        crossed.append(w * (1 - centred @ direction) / 2)
    return np.concatenate(crossed)
