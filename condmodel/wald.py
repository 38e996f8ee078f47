"""The coefficients of a penalised fit, with intervals that do not rest on the penalty where they need not.

An interval around a shrunk estimate misses a large coefficient more often than it says. So a coefficient
that the rows determine gets the Wald interval of the unpenalised fit. Any other gets the credible interval
of the normal prior that the penalty stands for.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, ndtri, stdtrit

from condmodel import limits
from condmodel.blocks import row_blocks
from condmodel.coefficients import UNGROUPED, Convert, Intervals
from condmodel.errors import FitError
from condmodel.fitting import newton
from condmodel.fitting.leastsquares import RowSpan
from condmodel.problem import Problem
from condmodel.tuning.auto import settle_lam

_CONFIDENCE, _CLUSTERED = "confidence, around the unshrunk estimate", ", clustered by group"
_ROBUST = ", robust to overdispersion"
_CREDIBLE = "credible, with the penalty as a known prior"
_ROUNDING = 1e-6
_LONG = 50  # rows for each column, past which a second QR of the triangle costs nothing


@dataclass(frozen=True)
class PenalisedFit:
    """A problem whose minimiser is the estimate. `n` is the total weight of its `rows` training rows."""

    problem: Problem
    learns_scale: bool
    n: float
    rows: int

    @classmethod
    def of(cls, problem: Problem, learns_scale: bool = False) -> "PenalisedFit":
        """Least squares on many rows keeps only its triangle, unless errors are to be clustered."""
        kept = problem
        if (
            problem.family.quadratic
            and problem.groups is None
            and len(problem.y) > _LONG * problem.Z.shape[1]
        ):
            upper = problem.triangle() if problem.upper is None else problem.upper
            kept = replace(problem, Z=upper[:, :-1], y=upper[:, -1], weights=None, upper=upper)
        return cls(kept, learns_scale and problem.family.scale is not None, problem.n, len(problem.y))

    def estimate(self, convert: Convert) -> np.ndarray:
        slopes, intercepts = self.problem.design.coefficients(self._theta)
        return convert(slopes, intercepts + self.problem.centre)

    def intervals(self, convert: Convert, contrasts: np.ndarray, level: float) -> Intervals:
        problem, design, tail = self.problem, self.problem.design, (1 + level) / 2
        lines = convert(*design.coefficients(np.eye(problem.Z.shape[1])))  # each term as a function of θ
        estimate = self.estimate(convert) @ contrasts
        se, unshrunk = np.full(estimate.shape, np.inf), np.full(estimate.shape, np.nan)
        kind, half = (
            np.full((len(lines), 1), "interval is unbounded: the rows do not determine it"),
            se.copy(),
        )
        sure = self._determined(lines)
        if sure.any() and (found := self._unpenalised()) is not None:
            theta, root, degrees, name = found
            unshrunk[sure] = (estimate + lines @ (theta - self._theta) @ contrasts)[sure]
            se[sure] = _errors(lines[sure][:, self._span.kept], root, contrasts)
            half[sure] = se[sure] * (ndtri(tail) if np.isinf(degrees) else stdtrit(degrees, tail))
            kind = np.where(sure[:, None], name, kind)
        # A constant column has no part in θ, and so no prior.
        if problem.precision and (rest := np.isnan(unshrunk[:, 0]) & lines.any(axis=1)).any():
            se[rest] = _errors(lines[rest], newton.fit(problem, self._theta).whitener(), contrasts)
            if design.basis is not None:
                unseen = self._outside_span(convert, lines)[rest, None] * np.sum(contrasts**2, axis=0)
                se[rest] = np.sqrt(se[rest] ** 2 + unseen / problem.precision)
            half[rest] = se[rest] * ndtri(tail)
            kind = np.where(rest[:, None], _CREDIBLE + UNGROUPED * self._clustered, kind)
        middle = np.where(np.isnan(unshrunk), estimate, unshrunk)
        lower, upper = np.minimum(middle - half, estimate), np.maximum(middle + half, estimate)
        return Intervals(se, lower, upper, kind, unshrunk)

    @property
    def _clustered(self) -> bool:
        return self.problem.groups is not None and bool(self.problem.groups.any())

    @cached_property
    def _span(self) -> RowSpan:
        return RowSpan.of(self.problem.triangle()[:-1, :-1], self.rows)

    @cached_property
    def _theta(self) -> np.ndarray:
        problem = self.problem
        return (
            newton.fit(problem).theta if problem.precision else self._padded(newton.fit(self._reduced).theta)
        )

    @property
    def _reduced(self) -> Problem:
        """The unpenalised problem, on columns that the others do not determine."""
        return replace(self.problem, Z=self.problem.Z[:, self._span.kept], precision=0.0, upper=None)

    def _padded(self, theta: np.ndarray) -> np.ndarray:
        whole = np.zeros((self.problem.Z.shape[1], theta.shape[1]))
        whole[self._span.kept] = theta
        return whole

    def _determined(self, lines: np.ndarray) -> np.ndarray:
        """Which of these functions of θ are the same at every θ that gives the same fitted values."""
        span = self._span
        if self.problem.design.basis is not None or not len(span.kept):
            return np.zeros(len(lines), dtype=bool)
        drift = lines[:, span.dependent] - lines[:, span.kept] @ span.relation
        return np.linalg.norm(drift, axis=1) < _ROUNDING * np.linalg.norm(lines, axis=1)

    def _unpenalised(self) -> tuple[np.ndarray, np.ndarray, float, str] | None:
        """The estimate, a root of its covariance like `whitener`, Student's degrees, and the kind."""
        problem = self._reduced
        family, free, degrees = problem.family, self.n - problem.Z.shape[1] * problem.family.outputs, np.inf
        if free < 1 and (self.learns_scale or self._clustered):
            return None
        try:
            if self.learns_scale and not family.quadratic:
                problem = settle_lam(problem, 0.0, None, "auto")
            found = newton.fit(problem)
        except FitError:
            return None
        root, eta, kind = found.whitener(), problem.predictor(found.theta), _CLUSTERED * self._clustered
        if self._clustered:
            assert problem.groups is not None
            count, scores = problem.groups.max() + 1, problem.weigh(problem.family.gradient(eta, problem.y))
            totals = np.zeros((count, *found.theta.shape))
            np.add.at(totals, problem.groups, problem.Z[:, :, None] * scores[:, None])
            pulls = np.asarray(np.linalg.qr(np.tensordot(totals, root, 2), mode="r"))
            root, degrees = root @ pulls.T * np.sqrt(count / (count - 1) * (self.n - 1) / free), count - 1
        elif family.scale is None and family.response == "count" and _is_overdispersed(problem, eta, free):
            scores = problem.Z @ root[:, 0] * family.gradient(eta, problem.y)
            sandwich = np.linalg.eigh(scores.T @ problem.weigh(scores) * self.n / free)
            root = root @ (sandwich.eigenvectors * np.sqrt(np.maximum(sandwich.eigenvalues, 1)))
            degrees, kind = free, _ROBUST
        elif self.learns_scale and family.quadratic:
            squares = problem.weigh((problem.y - eta[:, 0]) ** 2).sum()
            root, degrees = root * np.sqrt(squares / free) / family.scale, free
        return self._padded(found.theta), root, degrees, _CONFIDENCE + kind

    def _outside_span(self, convert: Convert, lines: np.ndarray) -> np.ndarray:
        """Each term's squared length in the directions that no training row has, where the prior stands."""
        design, total = self.problem.design, np.zeros(len(lines))
        width = len(design.weight)
        limits.check("cells (columns²) for the intervals", width**2, limits.MAX_CELLS)
        for block in row_blocks(width, width, cells=2**22):
            slopes = np.eye(width, block.stop - block.start, -block.start) * design.weight[:, None]
            total += np.sum(convert(slopes, -design.centre @ slopes) ** 2, axis=1)
        return np.maximum(total - np.sum(lines[:, design.first :] ** 2, axis=1), 0)


def _is_overdispersed(problem: Problem, eta: np.ndarray, free: float) -> bool:
    """Whether Pearson's test rejects the family's own variance, at the level 1%."""
    terms = problem.family.gradient(eta, problem.y)[:, 0] ** 2 / problem.family.curvature(eta)[:, 0, 0]
    return bool(free >= 1 and chdtrc(free, problem.weigh(terms).sum()) < 0.01)


def _errors(lines: np.ndarray, root: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
    """The standard deviation of each contrast of each line, from a root (d, K, any) of θ's covariance."""
    return np.linalg.norm(contrasts.T @ np.tensordot(lines, root, 1), axis=-1)
