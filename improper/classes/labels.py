"""Every label of some queries at once, among three or more classes.

A query's C virtual points share one (C, C) spread of the logits, so a step for all of them is one matrix
product. Arrays hold one fit in each column. Here a fit's margins are all C logits less its label's.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from condmodel.blocks import row_blocks
from improper.bound import Number
from improper.classes import margins

_MAX_STEPS = 16


@dataclass(frozen=True)
class Labels:
    """The fits at `slots`, where label c of query q is the slot qC + c.

    `spread` is (queries, C, C). `variances`, (C, fits), is a diagonal matrix that acts about as it does.
    """

    spread: np.ndarray
    slots: np.ndarray
    offset: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, log_probs: np.ndarray, spread: np.ndarray) -> "Labels":
        """The logits of `spread` are measured from their mean under `log_probs`, (queries, C)."""
        count, C = log_probs.shape
        variances = np.abs(np.einsum("qcc->qc", spread)) / np.maximum(-np.expm1(log_probs), 1e-3)
        offset = np.subtract(log_probs.T[:, :, None], log_probs, order="C").reshape(C, -1)
        return cls(spread, np.arange(count * C), offset, variances.T.repeat(C, axis=1))

    @cached_property
    def own(self) -> tuple[np.ndarray, np.ndarray]:
        """The index of each fit's label."""
        return self.slots % len(self.offset), np.arange(len(self.slots))

    def take(self, kept: np.ndarray) -> tuple["Labels", np.ndarray]:
        """Some of the fits, and the queries that they are of."""
        queries, labels = np.divmod(self.slots[kept], C := len(self.offset))
        queries, places = np.unique(queries, return_inverse=True)
        parts = self.offset.take(kept, 1), self.variances.take(kept, 1)
        return Labels(self.spread[queries], places * C + labels, *parts), queries

    def times(self, matrices: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Each fit's column, multiplied by its query's matrix."""
        (count, height, width), C = matrices.shape, len(self.offset)
        if partial := len(self.slots) < count * C:
            columns, given = np.zeros((width, count * C)), columns
            columns[:, self.slots] = given
        product = np.empty((height, count * C))
        columns = np.ascontiguousarray(columns).reshape(width, count, C).swapaxes(0, 1)
        np.matmul(matrices, columns, out=product.reshape(height, count, C).swapaxes(0, 1))
        return product.take(self.slots, 1) if partial else product

    def balance(
        self, free: np.ndarray, stiffness: Number, start: np.ndarray, accuracy: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Solve u + spread·∇ℓ(u)/stiffness = free, up to a shift of all logits. Returns u and ∇ℓ(u).

        Newton's steps with `variances` in the Jacobian cost C² each. A fit that they leave takes exact ones.
        """
        u, variances = start.copy(), self.variances / stiffness
        negligible = -np.log(variances + 1e-300)
        for _ in range(_MAX_STEPS):
            log_probs, probs, force = self._force(u)
            residual = self.times(self.spread, force / -stiffness)
            residual += free
            residual -= u
            residual -= residual[self.own]
            going = ~(np.abs(residual).max(axis=0) <= accuracy)
            if not going.any():
                return u - u[self.own], force
            u += going * _step(residual, log_probs, probs, variances, negligible)
        u -= u[self.own]
        self._by_newton(u, np.flatnonzero(going), free, np.broadcast_to(stiffness, going.shape), start)
        return u, self._force(u)[2]

    def _force(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The log probabilities, the probabilities and ∇ℓ."""
        log_probs = u - u.max(axis=0)
        probs = np.exp(log_probs)
        probs /= (total := probs.sum(axis=0))
        log_probs -= np.log(total)
        force = probs.copy()
        force[self.own] = 0  # the sum of the others keeps 1 − p accurate
        force[self.own] = -force.sum(axis=0)
        return log_probs, probs, force

    def _by_newton(
        self, u: np.ndarray, left: np.ndarray, free: np.ndarray, stiffness: np.ndarray, start: np.ndarray
    ) -> None:
        """Fill in the columns `left` of u."""
        C = len(u)
        for block in row_blocks(len(left), C * C):
            fits = left[block]
            query, label = np.divmod(self.slots[fits], C)
            others = np.arange(C - 1)[:, None] + (np.arange(C - 1)[:, None] >= label)
            cross = self.spread[query, others, label]
            gram = self.spread[query, others[:, None], others] - cross[:, None]
            gram += self.spread[query, label, label] - cross
            wanted = free[others, fits] - free[label, fits]
            u[others, fits] = margins.balance(wanted, gram / stiffness[fits], start[others, fits])[0]
            u[label, fits] = 0


def _step(
    residual: np.ndarray,
    log_probs: np.ndarray,
    probs: np.ndarray,
    variances: np.ndarray,
    negligible: np.ndarray,
) -> np.ndarray:
    """Solve with I + diag(variances)(diag(p) − pp'), for the rise of each log probability.

    No probability grows more than e-fold, except while it is too small to add to the curvature.
    """
    damping = variances * probs
    damping += 1
    shares = probs / damping
    residual -= np.einsum("cb,cb->b", shares, residual) / shares.sum(axis=0)
    residual /= damping
    room = np.subtract(negligible, log_probs, out=shares)
    return np.minimum(residual, np.maximum(room, 1, out=room), out=residual)


def centred_contrasts(contrasts: np.ndarray, log_probs: np.ndarray) -> np.ndarray:
    """For each query, the (C, K) map from its predictor to its logits less their mean."""
    return contrasts.T - (np.exp(log_probs) @ contrasts.T)[:, None]


def loss(u: np.ndarray) -> np.ndarray:
    """ℓ, from margins that include the label's own."""
    top = u.max(axis=0)
    return top + np.log(np.exp(u - top).sum(axis=0))
