"""The minimiser of the population risk L(θ) = −E log f_θ(Y|X), over the model or over a ball.

It is exact where the mean is linear or the law is in the model. Elsewhere it is fitted to the design's
deterministic quadrature, with the true conditional law in place of labels. The risk is flat at its minimum,
so an error δ in the quadrature moves excess risks by about δ².

The quadrature is every row of a table, binomial sums for signs, a product rule for one or two directions of
an elliptical design, and 65,536 Sobol points beyond that. It is never the evaluation points, which would bias
every result by about d/(2·points).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from compare.scenarios.designs import Design
from compare.scenarios.responses import Classification, Regression, Response, quadrature_of
from condmodel.errors import FitError
from condmodel.families import ClassFamily
from condmodel.fitting.descent import descend_one
from condmodel.fitting.objective import Objective

# The minimiser of L(θ) + μ‖θ‖²/2 as a function of μ, in an orthonormal basis.
Path = Callable[[float], np.ndarray]


def population_minimiser(design: Design, response: Response, ball: float | None) -> np.ndarray:
    """θ*, of shape (d, outputs)."""
    theta = response.theta
    if theta is not None and (ball is None or np.linalg.norm(theta) <= ball * (1 + 1e-12)):
        return theta
    if isinstance(response, Regression):
        return _constrained(_quadratic_path(design, response), ball)
    rule, expected = quadrature_of(design, response, ball is not None)
    axes, triangle = np.linalg.qr(rule.basis)
    features = np.linalg.solve(triangle.T, rule.features.T).T
    return axes @ _constrained(_newton_path(response, features, expected, rule.weights), ball)


def _constrained(path: Path, ball: float | None) -> np.ndarray:
    """Lower μ until the path leaves the ball or ends, since on separable laws it has no end."""
    if ball is None:
        return path(0.0)
    for log_mu in np.arange(30.0, -60.0, -2.0):
        if np.linalg.norm(path(np.exp(log_mu))) > ball:
            root = scipy.optimize.brentq(lambda t: np.linalg.norm(path(np.exp(t))) - ball, log_mu, log_mu + 2)
            return path(np.exp(root))
    return path(np.exp(log_mu))


def _quadratic_path(design: Design, response: Regression) -> Path:
    """L(θ) is ½‖θ − θ_ls‖²_Σ up to a constant, where θ_ls is the population's least squares."""
    target = response.theta
    if target is None:
        rule, expected = quadrature_of(design, response, False)
        moments = rule.features.T @ (rule.weights * expected)
        gram = rule.features.T @ (rule.weights[:, None] * rule.features)
        target = rule.basis @ np.linalg.solve(gram, moments[:, None])
    values, vectors = np.linalg.eigh(design.second_moment)
    values = np.where(values > 1e-12 * values[-1], values, 0)[:, None]
    return lambda mu: vectors @ (values / (values + mu) * (vectors.T @ target)) if mu else target


@dataclass(frozen=True)
class _SoftLabels:
    """The mean of a class family's loss, where each y is a row of the classes' probabilities."""

    family: ClassFamily

    def __getattr__(self, name: str) -> Any:
        return getattr(self.family, name)

    def log_prob(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (y * self.family.log_probs(eta)).sum(axis=1)

    def gradient(self, eta: np.ndarray, y: np.ndarray) -> Any:
        return sum(p[:, None] * self.family.gradient(eta, np.array(label)) for label, p in enumerate(y.T))


def _newton_path(response: Response, Z: np.ndarray, expected: np.ndarray, weights: np.ndarray) -> Path:
    """Each solve starts from the last. The Hessian is singular where the design is degenerate."""
    family: Any = _SoftLabels(response.family) if isinstance(response, Classification) else response.family
    theta: Any = np.zeros((Z.shape[1], response.family.outputs))

    def solve(mu: float) -> np.ndarray:
        nonlocal theta
        risk = Objective(family, Z, expected, mu, weights)

        def propose(theta: np.ndarray, _: float) -> tuple[np.ndarray, float, bool]:
            eta = risk.predictor(theta)
            step = np.linalg.lstsq(risk.hessian(eta), -risk.gradient(theta, eta).ravel())[0]
            return step, 0.0, bool(np.linalg.norm(step) <= 1e-7 * (1 + np.linalg.norm(theta)))

        if (theta := descend_one(risk.value, propose, theta, max_steps=100)) is None:
            raise FitError("No θ minimises the risk of this law, which is separable. Give it a `ball`.")
        return theta

    return solve
