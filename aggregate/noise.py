"""Pooling the experts' means, and the law of a number about that pool.

    z = Σₖ wₖ meanₖ(x) + s(x)·ε,    log s(x) = a + b·features(x),    ε | u ~ N(skew·(u − E u), u²)

with u = exp(tail·t), and t a standard normal variable on seven points. A large `tail` is a heavy one. All of
w, a, b, tail and skew maximise the likelihood of the left-out predictions, times their priors.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from aggregate.columns import Novelty
from aggregate.posterior import Moments

_POINTS = np.linspace(-2, 4, 7)
SHARES = softmax(-(_POINTS**2) / 2)
_USUAL_TAIL, _TAIL_SPREAD, _SKEW_SPREAD, _SLOPE_SPREAD = 0.28, 0.6, 0.8, 0.15
_WIDENING = 2  # in rows: the law's own parameters are uncertain
_FARTHEST = 12  # in prior deviations
# The usual error of extrapolation, as a share of each of the three terms of `NoiseLaw.for_new`.
_BEYOND, _UNSEEN, _ODD = 0.2, 0.22, 0.6


class NoiseRows(NamedTuple):
    """The experts' laws of z, the rows' columns, and the least deviation that a component may have."""

    experts: Moments
    columns: np.ndarray
    least: np.ndarray


@dataclass(frozen=True)
class Features:
    """Each expert's log deviation, the mean prediction, its square, and the columns; all centred."""

    floors: np.ndarray
    widest: np.ndarray  # each expert's greatest variance on a left-out row
    low: np.ndarray
    high: np.ndarray
    centre: np.ndarray

    @classmethod
    def of(cls, rows: NoiseRows) -> "Features":
        floors = 1e-2 * np.median(rows.experts.variance, axis=1) + 1e-3 * rows.experts.variance.mean(axis=1)
        raw = cls._raw(rows, floors + 1e-30)
        # Far from the training rows only the experts' own deviations go on growing.
        high = np.where(np.arange(raw.shape[1]) < len(floors), np.inf, raw.max(axis=0))
        return cls(floors + 1e-30, rows.experts.variance.max(axis=1), raw.min(axis=0), high, raw.mean(axis=0))

    @staticmethod
    def _raw(rows: NoiseRows, floors: np.ndarray) -> np.ndarray:
        mean = rows.experts.mean.mean(axis=0)
        return np.column_stack(
            [np.log(rows.experts.variance.T + floors) / 2, mean, mean**2 / 2, rows.columns]
        )

    def __call__(self, rows: NoiseRows) -> np.ndarray:
        return np.clip(self._raw(rows, self.floors), self.low, self.high) - self.centre


@dataclass(frozen=True)
class NoiseLaw:
    weights: np.ndarray
    log_scale: float
    tail: float
    skew: float
    slopes: np.ndarray
    features: Features

    def components(self, rows: NoiseRows) -> tuple[np.ndarray, np.ndarray]:
        """The means and deviations, (7, rows), of the normal laws that `SHARES` mix."""
        scale, u = np.exp(self.log_scale + self.features(rows) @ self.slopes), np.exp(self.tail * _POINTS)
        loc = self.weights @ rows.experts.mean + np.outer(self.skew * (u - SHARES @ u), scale)
        return loc, np.maximum(np.outer(u, scale), rows.least)

    def for_new(self, rows: NoiseRows, novelty: Novelty) -> tuple[np.ndarray, np.ndarray]:
        """The components, with a heavy-tailed error for what left-out rows cannot show: extrapolation.

        Past a column's range the error grows with what a line missed within it. Nothing is known of the
        effect of a column that was constant. And a row is odd, as one that breaks a correlation is, by as
        much as any expert is less sure of it than of every left-out row.
        """
        loc, scale = self.components(rows)
        beyond = _BEYOND * novelty.beyond * np.sqrt(rows.experts.variance[0])
        excess = np.max(rows.experts.variance.T - self.features.widest, axis=1, initial=0)
        doubt = np.sqrt(beyond**2 + (_UNSEEN * novelty.unseen) ** 2 + _ODD**2 * excess)
        return loc, np.hypot(scale, np.outer(np.exp(_POINTS), doubt))

    def log_density(self, rows: NoiseRows, z: np.ndarray) -> np.ndarray:
        loc, scale = self.components(rows)
        terms = np.log(SHARES[:, None] / scale) - ((z - loc) / scale) ** 2 / 2
        return np.logaddexp.reduce(terms, axis=0) - np.log(2 * np.pi) / 2

    def widened(self, rows: float) -> "NoiseLaw":
        return replace(self, log_scale=self.log_scale + np.log1p(_WIDENING / rows))


class NoiseObjective:
    """Minus the log posterior, in standardised parameters: log weights, a, log tail, skew, b.

    The weights' prior is worth one row for each expert. A row is worth `worth` independent ones.
    """

    def __init__(self, rows: NoiseRows, z: np.ndarray, worth: float) -> None:
        self.rows, self.z, self.worth, self.features = rows, z, worth, Features.of(rows)
        self.matrix = self.features(rows)
        M, d = len(rows.experts.mean), rows.columns.shape[1]
        errors = np.maximum(np.abs(z - rows.experts.mean).mean(axis=1), 1e-12)
        self.usual = np.concatenate(
            [
                np.log(errors.min() / errors),
                np.log([errors.min(), _USUAL_TAIL]),
                [0],
                [1 / M] * M,
                [0] * (2 + d),
            ]
        )
        self.spread = np.concatenate(
            [
                [1] * M,
                [1, _TAIL_SPREAD, _SKEW_SPREAD],
                [_SLOPE_SPREAD] * (2 + M),
                [0.12 / max(d, 1) ** 0.5] * d,
            ]
        )
        self.precision = np.concatenate([[0] * M, [0.1], np.ones(len(self.usual) - M - 1)])

    def law(self, theta: np.ndarray) -> NoiseLaw:
        p, M = self.usual + self.spread * theta, len(self.rows.experts.mean)
        weights = np.exp(p[:M] - p[:M].max())
        return NoiseLaw(
            weights / weights.sum(), p[M], np.exp(min(p[M + 1], 1)), p[M + 2], p[M + 3 :], self.features
        )

    def __call__(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        law, means = self.law(theta), self.rows.experts.mean
        s, u = np.exp(law.log_scale + self.matrix @ law.slopes), np.exp(law.tail * _POINTS)
        centred, free = u - SHARES @ u, u[:, None] * s
        scale = np.maximum(free, self.rows.least)
        r = (self.z - law.weights @ means - (law.skew * centred)[:, None] * s) / scale
        terms = np.log(SHARES[:, None] / scale) - r * r / 2
        top = terms.max(axis=0)
        shares = np.exp(terms - top)
        total = shares.sum(axis=0)
        shares /= total
        by_loc, by_log_scale = shares * r / scale, shares * (r * r - 1) * (free > self.rows.least)
        by_weights, by_offsets = means @ by_loc.sum(axis=0), by_loc @ s
        by_log_s = by_log_scale.sum(axis=0) + law.skew * (centred @ by_loc) * s
        u_slope = u * _POINTS
        by_tail = _POINTS @ by_log_scale.sum(axis=1) + law.skew * by_offsets @ (u_slope - SHARES @ u_slope)
        slope = self.worth * np.concatenate(
            [
                law.weights * (by_weights - law.weights @ by_weights),
                [by_log_s.sum(), law.tail * by_tail * (law.tail < np.exp(1)), by_offsets @ centred],
                by_log_s @ self.matrix,
            ]
        )
        slope[: len(means)] += 1 - len(means) * law.weights
        value = self.worth * np.sum(top + np.log(total)) + np.log(law.weights).sum()
        return (self.precision * theta) @ theta / 2 - value, self.precision * theta - slope * self.spread


def fit(rows: NoiseRows, z: np.ndarray, worth: float) -> NoiseLaw:
    objective = NoiseObjective(rows, z, worth)
    # A parameter's curvature is its prior's and about one for each row, in its own units.
    units = 1 / np.sqrt(1 + objective.spread**2 * worth * len(z) / 10)

    def scaled(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = objective(point * units)
        return value, slope * units

    bounds = np.outer(_FARTHEST / units, [-1, 1])
    found = minimize(
        scaled, 0 * units, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6, "gtol": 0.02}
    )
    return objective.law(found.x * units)


def textbook(rows: NoiseRows, z: np.ndarray) -> NoiseLaw:
    """The first expert's own law. Its tail is that which the uncertainty of its scale gives, as Student's."""
    features, first = Features.of(rows), np.eye(len(rows.experts.mean))[0]
    matrix = features(rows)
    spread = np.sqrt(np.mean(((z - rows.experts.mean[0]) / np.exp(matrix[:, 0])) ** 2))
    slopes = np.pad(first, (0, matrix.shape[1] - len(first)))
    return NoiseLaw(first, np.log(max(spread, 1e-12)), 1 / np.sqrt(2 * len(z)), 0.0, slopes, features)
