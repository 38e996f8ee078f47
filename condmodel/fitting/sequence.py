"""The fits of many rounds at once. Round t minimises an `Objective` on its first t rows, at its precision.

A block of rounds shares an anchor θ₀, and coordinates δ in which the earlier rows' Hessian there is I. Each
round steps with that Hessian plus the terms of its own rows of the block, so that one step of the whole block
is two matrix products with the earlier rows. A round that stalls is left to `newton.fit`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri, dtrtrs

from condmodel.blocks import row_blocks
from condmodel.errors import FitError
from condmodel.families import Logistic
from condmodel.fitting import newton
from condmodel.fitting.objective import Objective

_PLAIN_STEPS, _MOST_STEPS = 3, 30
_SINGLE = 2e-7  # the rounding error of a row's score in float32


def first_rows(objective: Objective, count: int, precision: float) -> Objective:
    """The objective of round `count`."""
    weights, offset = (
        None if part is None else part[:count] for part in (objective.weights, objective.offset)
    )
    return Objective(objective.family, objective.Z[:count], objective.y[:count], precision, weights, offset)


def row_weights(objective: Objective) -> np.ndarray:
    return objective.weigh(np.ones(len(objective.y)))


def least_squares(objective: Objective, precisions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """θ̂ and A⁻¹z of the last rounds of a quadratic family, each (rounds, d). A is Z'Z + precision·σ²I."""
    (n, d), ridges = objective.Z.shape, precisions * objective.family.scale**2
    first, weights = n - len(precisions), row_weights(objective)
    found, t = np.empty((len(precisions), d, 2)), first
    seen: Any = first_rows(objective, t, 0).triangle() if t else np.zeros((1, d + 1))
    while t < n:
        ridge = ridges[t - first]
        upper: Any = np.linalg.qr(np.vstack([seen, np.sqrt(ridge) * np.eye(d, d + 1)]), mode="r")
        root, singular = dtrtri(upper[:d, :d])
        if not ridge and (singular or np.abs(root.T * np.linalg.norm(seen[:, :d], axis=0)).max() > 1e6):
            raise FitError("The columns are collinear.")
        rows = slice(t, min(n, t + max(1, min(t + 8, 2**19 // d**2))))
        Z, y, theta = objective.Z[rows], objective.y[rows], root @ upper[:d, d]
        maps = Z @ root
        # The sums lose digits after a row of huge leverage, so the next round begins a block.
        size = 1 + np.count_nonzero(np.cumsum(np.vecdot(maps, maps) * weights[rows])[:-1] < 1e4)
        rows, Z, y, maps = slice(t, t + size), Z[:size], y[:size], maps[:size]
        weighted, more = maps * weights[rows, None], ridges[t - first :][:size] - ridge
        gram = (
            np.eye(d) + _before(weighted[:, :, None] * maps[:, None]) + more[:, None, None] * (root.T @ root)
        )
        pull = _before(weighted * (y - Z @ theta)[:, None]) - more[:, None] * (theta @ root)
        solved = root @ np.linalg.solve(gram, np.stack([pull, maps], axis=2))
        solved[..., 0] += theta
        found[t - first :][:size], t = solved, t + size
        new = np.column_stack([Z, y]) * np.sqrt(weights[rows, None])
        seen = np.linalg.qr(np.vstack([seen, new]), mode="r")
    return found[..., 0], found[..., 1]


def _before(terms: np.ndarray) -> np.ndarray:
    """The sum of the terms before each one."""
    sums = np.zeros_like(terms)
    np.cumsum(terms[:-1], axis=0, out=sums[1:])
    return sums


@dataclass(frozen=True)
class _Block:
    """The fits of the rounds `rows`. With `labels`, a round has one for each, with its own row in."""

    objective: Objective
    rows: slice
    precisions: np.ndarray
    labels: int
    anchor: np.ndarray

    @cached_property
    def terms(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each fit's round in the block, and its responses and weights at the block's rows, (fits, rows)."""
        y, size = self.objective.y[self.rows], len(self.precisions)
        rounds = np.arange(size).repeat(self.labels or 1)
        weights = (np.arange(size) < rounds[:, None]) * self.objective.weigh(np.ones(size), self.rows)
        responses, own = np.tile(y.astype(float), (len(rounds), 1)), (np.arange(len(rounds)), rounds)
        if self.labels:
            responses[own], weights[own] = np.tile(np.arange(self.labels), size), 1
        return rounds, responses, weights

    def alone(self, fit: int, start: np.ndarray) -> np.ndarray:
        """One fit, by Newton's method."""
        rounds, responses, weights = self.terms
        t, own = self.rows.start, rounds[fit] + bool(self.labels)
        posed = first_rows(self.objective, t + own, self.precisions[rounds[fit]])
        y, counts = np.append(posed.y[:t], responses[fit, :own].astype(posed.y.dtype)), row_weights(posed)[:t]
        return newton.fit(
            replace(posed, y=y, weights=np.append(counts, weights[fit, :own])), start, 1e-8
        ).theta

    @np.errstate(all="ignore")
    def together(self, tol: float) -> np.ndarray:
        """θ of each fit, (fits, d, K), or NaN where its steps do not contract."""
        objective, family, (d, K) = self.objective, self.objective.family, self.anchor.shape
        (rounds, responses, weights), t = self.terms, self.rows.start
        past, found = first_rows(objective, t, self.precisions[0]), np.full((len(rounds), d * K), np.nan)
        eta, here = past.predictor(self.anchor), objective.predictor(self.anchor, self.rows)
        factor, singular = dpotrf(past.hessian(eta))
        if singular:
            return found.reshape(-1, d, K)
        root, anchor = dtrtri(factor)[0], self.anchor.ravel()
        maps = (objective.Z[: self.rows.stop] @ root.reshape(d, -1)).reshape(-1, d * K)
        earlier, maps = maps[: t * K], maps[t * K :]
        reach = np.sqrt(np.vecdot(maps, maps).reshape(-1, K).sum(axis=1) + 1 / (t + 1))[rounds]

        # The inverse of each round's Hessian is I − Σ vv', over its own rows of `falls`.
        curvature = objective.weigh(family.curvature(here, objective.y[self.rows]), self.rows)
        values, vectors = np.linalg.eigh(curvature) if K > 1 else (curvature[:, 0], np.ones_like(curvature))
        scaled = (vectors.mT * np.sqrt(np.abs(values))[..., None] @ maps.reshape(-1, K, d * K)).reshape(
            maps.shape
        )
        falls = dtrtrs(dpotrf(np.eye(len(maps)) + scaled @ scaled.T)[0], scaled, trans=1)[0]
        included = (weights > 0).repeat(K, axis=1)

        is_rough = _SINGLE * np.linalg.norm(past.weigh(earlier.reshape(t, d * K * K))) * reach.max() < tol / 4
        scores, todo = _Scores(past, eta, earlier, is_rough), np.arange(len(rounds))
        delta, precisions = np.zeros((len(rounds), d * K)), self.precisions[rounds, None]
        move = last = delta
        for count in range(_MOST_STEPS):
            moved = here + (delta @ maps.T).reshape(len(todo), -1, K) if count else here
            own = (family.gradient(moved, responses) * weights[..., None]).reshape(included.shape)
            step = own @ maps - precisions * (anchor + delta @ root.T) @ root
            step += scores.at(delta) if count else scores.at_anchor
            step -= (step @ falls.T * included) @ falls
            if not count:
                delta = move = last = step
                continue
            length, before = np.sqrt(np.vecdot(step, step)), np.sqrt(np.vecdot(last, last))
            # The first ratio is about half the later ones, and any one may be small by luck.
            rate = 2 * np.maximum(length / before, length.sum() / before.sum())
            done = (
                length * reach * np.where((rate < 0.9) & (count <= _PLAIN_STEPS), rate / (1 - rate), 10) < tol
            )
            found[todo[done]] = anchor + (delta + step)[done] @ root.T
            if not (going := ~done & (length < 3 * before)).any():
                break
            change = step - last  # slow fits go on by Anderson's secant steps
            share = np.vecdot(step, change) / np.vecdot(change, change) * (count >= _PLAIN_STEPS)
            move = step - share[:, None] * (move + change)
            each = todo, delta + move, move, step, reach, precisions, responses, weights, included
            todo, delta, move, last, reach, precisions, responses, weights, included = (
                a[going] for a in each
            )
        return found.reshape(-1, d, K)


class _Scores:
    """The gradient in δ of the earlier rows' log likelihood. `maps` take δ to their predictors."""

    def __init__(self, past: Objective, eta: np.ndarray, maps: np.ndarray, is_rough: bool) -> None:
        self.past, self.eta, self.maps = past, eta, maps
        self.at_anchor = past.weigh(past.family.gradient(eta, past.y)).ravel() @ maps
        self.is_rough = is_rough and isinstance(past.family, Logistic)
        if self.is_rough:
            self.table = np.empty((len(eta), maps.shape[1] + 1), np.float32)
            self.table[:, :-1], self.table[:, -1:] = maps, eta
            self.weighted = past.weigh(self.table).astype(np.float32, copy=False)
            self.constant = past.weigh(past.y - 0.5) @ maps

    def at(self, delta: np.ndarray) -> np.ndarray:
        """For each row of δ, (fits, D)."""
        past, (n, K), total = self.past, self.eta.shape, np.zeros_like(delta)
        if self.is_rough:  # the logistic score is y − ½ − ½ tanh(eta/2)
            half = np.vstack([delta.T / 2, np.full(len(delta), 0.5)]).astype(np.float32)
            for rows in row_blocks(n, len(delta), cells=2**17):
                eta = self.table[rows] @ half
                total += (np.tanh(eta, out=eta).T @ self.weighted[rows])[:, :-1]
            return self.constant - total / 2
        for rows in row_blocks(n, len(delta) * K, cells=2**15) if n else []:
            maps = self.maps[rows.start * K : rows.stop * K]
            eta = self.eta[rows] + (delta @ maps.T).reshape(len(delta), -1, K)
            scores = past.family.gradient(eta, past.y[rows])
            scores = scores if past.weights is None else scores * past.weights[rows, None]
            total += scores.reshape(len(delta), -1) @ maps
        return total


def minimisers(
    objective: Objective, precisions: np.ndarray, labels: int = 0, tol: float = 1e-6
) -> np.ndarray:
    """θ̂ of the last rounds, one for each of `precisions`, as (rounds, d, K).

    With `labels`, the shape is (rounds, labels, d, K): the fits that include the round's own row, under each
    label. `tol` is the estimated error of that row's predictor.
    """
    if objective.family.quadratic:
        return least_squares(objective, precisions)[0][..., None]
    if not precisions.all():
        raise FitError("With no penalty, each round must find out whether its fit exists.")
    (n, d), K = objective.Z.shape, objective.family.outputs
    t = first = n - len(precisions)
    anchor = newton.fit(first_rows(objective, t, precisions[0]), tol=1e-3).theta if t else np.zeros((d, K))
    parts, size = [], 4
    while t < n:
        rows = slice(t, min(n, t + size))
        block = _Block(objective, rows, precisions[t - first : rows.stop - first], labels, anchor)
        thetas = block.together(tol)
        for fit in (stalled := np.flatnonzero(np.isnan(thetas[:, 0, 0])).tolist()):
            thetas[fit] = block.alone(fit, thetas[fit - (labels or 1)] if fit >= (labels or 1) else anchor)
        # An anchor costs t, and a block's own rows cost their square, so a block has about √t of them.
        size = max(2, size // 2) if len(stalled) > 2 else min(2 * size, 8 + int(t**0.5) // K, 256)
        parts.append(thetas)
        anchor, t = thetas[objective.y[rows.stop - 1] - labels if labels else -1], rows.stop
    return np.concatenate(parts).reshape(len(precisions), *[labels] * bool(labels), d, K)


def spreads(objective: Objective, precisions: np.ndarray, thetas: np.ndarray) -> np.ndarray:
    """A root of the covariance of each last round's predictor under N(θ̂, H⁻¹), (rounds, K, dK)."""
    (n, d), family, K = objective.Z.shape, objective.family, objective.family.outputs
    roots, (j, k) = [], np.triu_indices(d)
    for block in row_blocks(len(thetas), (d * K) ** 2, cells=min(2**20, 64 * (d * K) ** 2)):
        ends = n - len(thetas) + np.arange(block.start, block.stop)
        sums = np.zeros((len(ends) * K * K, len(j)))
        for rows in row_blocks(ends[-1], max(len(j), len(sums)), cells=2**17) if ends[-1] else []:
            Z, seen = (
                objective.Z[rows],
                objective.weigh(np.arange(rows.start, rows.stop)[:, None] < ends, rows).T,
            )
            eta = np.where(seen[..., None], objective.predictor(thetas[block], rows), 0)
            curvature = family.curvature(eta, objective.y[rows]) * seen[..., None, None]
            sums += np.moveaxis(curvature, 1, -1).reshape(len(sums), -1) @ (Z[:, j] * Z[:, k])
        hessians: np.ndarray = np.empty((len(ends), K, K, d, d))
        hessians[..., j, k] = hessians[..., k, j] = sums.reshape(len(ends), K, K, -1)
        hessians = hessians.transpose(0, 3, 1, 4, 2).reshape(len(ends), d * K, d * K)
        try:
            lower = np.linalg.cholesky(hessians + precisions[block, None, None] * np.eye(d * K))
        except np.linalg.LinAlgError:
            raise FitError("The prior is too wide to fit these data in float64.") from None
        maps = (objective.Z[ends, :, None, None] * np.eye(K)).reshape(len(ends), d * K, K)
        roots.append(np.linalg.solve(lower, maps).mT)
    return np.concatenate(roots)
