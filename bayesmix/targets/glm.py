"""Any family as a target, from its log density and derivatives alone; and the class models."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayesmix.sampler.laplace import laplace
from bayesmix.sampler.potential import Data
from bayesmix.sampler.target import Frames, Probe
from bayesmix.targets.linear import LinearDensity, LinearTarget
from bayesmix.targets.predict import class_log_probs, class_probabilities
from condmodel.families import Array
from condmodel.problem import Problem

_CLASS_ROWS = 128  # the size of a probe
_ROWS_TO_SHARE = 5  # for each coefficient


@dataclass(frozen=True)
class GlmDensity(LinearDensity):
    """The rows are Z and y, then weights and offsets if there is either."""

    family: Any

    def log_lik(self, z: Array, rows: tuple[Array, ...], constants: Any) -> Array:
        # A class's term needs only seven digits, even where its linear predictor needs more.
        (Z, y, *extra), family = rows, self.family
        if family.outputs == 1:
            eta = z.astype(Z.dtype) @ Z.T
            eta = eta + extra[1] if extra else eta
            eta = eta.astype(jnp.float32) if family.response == "class" else eta
            family = family if family.scale is None else replace(family, scale=constants[1])
            terms = family.log_prob(eta[:, None], y, jnp)
        else:
            # With the rows along the last axis, XLA is three times as fast as on `Softmax.log_prob`.
            logits = (z.reshape(-1, family.outputs) @ family.contrasts).T.astype(Z.dtype) @ Z.T
            observed = y == jnp.arange(family.n_classes)[:, None]
            terms = jnp.sum(jax.nn.log_softmax(logits.astype(jnp.float32), axis=0) * observed, axis=0)
        return terms * extra[0] if extra else terms


class GlmTarget(LinearTarget):
    """A family whose likelihood is summed row by row."""

    def training_rows(self) -> tuple[np.ndarray, ...]:
        problem, n = self.problem, len(self.problem.y)
        if problem.weights is None and problem.offset is None:
            return problem.Z, problem.y
        weights = np.ones(n) if problem.weights is None else problem.weights
        return problem.Z, problem.y, weights, np.zeros(n) if problem.offset is None else problem.offset

    def frames(self, data: Data, seen: np.ndarray, start: np.ndarray) -> Frames:
        return Frames(*laplace(partial(self._derivatives, data, seen), start))

    def _derivatives(self, data: Data, seen: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each chain's minus log posterior, with its gradient and Hessian.

        On small samples, this is several times as fast as an `Objective` for each chain.
        """
        family, precision, chains = self.problem.family, self.problem.precision, len(z)
        d, K = self.columns, family.outputs
        theta = z.reshape(chains, d, K).swapaxes(1, 2)
        value, gradient = precision / 2 * np.sum(z**2, axis=1), precision * theta
        # Where all chains see many of the same rows, those rows' curvature is computed once, as a mean.
        common = int(np.argmin(np.append(seen.all(axis=0), False)))
        common *= common >= _ROWS_TO_SHARE * self.d
        hessian, theta = np.zeros((chains, K, K, d, d)), theta.astype(self.dtype)
        for low, high, copies in ((0, common, 1), (common, seen.shape[1], chains)):
            size = max(64, 2**17 // (K * K * max(copies * d, 4 * chains)))
            size = int(size / max(seen[:, low:high].mean(), 0.05)) if copies > 1 and high > low else size
            for start in range(low, high, size):
                # Each chain takes its own rows of the block, and those with fewer are filled up with others.
                mask = seen[:copies, start : min(start + size, high)]
                counts = mask.sum(axis=1, keepdims=True)
                own = start + np.argsort(~mask, axis=1, kind="stable")[:, : max(counts.max(), 1)]
                Z, y, *extra = (array.take(own, axis=0) for array in data.host)
                Z, y, mask = Z[..., :d], y.astype(Z.dtype), np.arange(own.shape[1]) < counts
                eta = (theta.reshape(copies, -1, d) @ Z.mT).reshape(chains, K, -1).mT
                if extra:
                    eta, mask = eta + extra[1][..., None], mask * extra[0]
                if self.can_overflow:
                    eta = np.where(mask[..., None], eta, 0)
                value -= np.sum(family.log_prob(eta, y) * mask, axis=1, dtype=float)
                slopes = (family.gradient(eta, y) * mask[..., None]).mT
                gradient -= (slopes.reshape(copies, -1, own.shape[1]) @ Z).reshape(chains, K, d)
                curvature = family.curvature(eta, y) * mask[..., None, None]
                if copies == 1:
                    curvature = curvature.mean(axis=0, keepdims=True)
                Z = Z.astype(float)
                weighted = (curvature.reshape(copies, -1, K * K, 1) * Z[:, :, None]).reshape(
                    copies, -1, K * K * d
                )
                hessian += (weighted.mT @ Z).reshape(copies, K, K, d, d)
        square = hessian.transpose(0, 3, 1, 4, 2).reshape(chains, d * K, d * K)
        return value, gradient.swapaxes(1, 2).reshape(z.shape), square + precision * np.eye(d * K)


class ClassTarget(GlmTarget):
    """The logistic or softmax model.

    The sampler numbers the classes as they first appear, so that no draw depends on how labels are spelt.
    """

    only_walls = True

    def __init__(self, problem: Problem) -> None:
        family: Any = problem.family
        first = np.full(family.n_classes, len(problem.y))
        np.minimum.at(first, problem.y, np.arange(len(problem.y)))
        self._codes = np.argsort(np.argsort(first, kind="stable"))
        contrasts = family.contrasts if family.outputs > 1 else np.array([[-0.5, 0.5]])
        # In float32, the rounding error of a logit is about 1e-7 of its prior spread: here at most 1e-4.
        if 1e-6 < problem.prior_scale < 1e6 and problem.prior_scale * problem.radius(None) < 1000:
            self.dtype = np.dtype(np.float32)
        self._relabel = 2 * contrasts[:, self._codes] @ contrasts.T
        super().__init__(GlmDensity(family), problem, (problem.precision, 1.0))

    def training_rows(self) -> tuple[np.ndarray, ...]:
        Z, y, *extra = super().training_rows()
        extra[1:] = [offset * self._relabel[0, 0] for offset in extra[1:]]
        return Z, self._codes[y].astype(np.int32), *(each.astype(self.dtype) for each in extra)

    def theta(self, z: np.ndarray) -> np.ndarray:
        return super().theta(z) @ self._relabel

    def log_probs(self, Z: np.ndarray, z: np.ndarray, weights: np.ndarray, offset: Any) -> np.ndarray:
        """Of each class under weighted draws, (rows, classes)."""
        return class_log_probs(self.problem.family, Z, self.theta(z), weights, offset)

    def probe(self, z: np.ndarray, rng: np.random.Generator) -> Probe:
        family: Any = self.problem.family
        count = min(self.n, _CLASS_ROWS, max(16, 512 // family.n_classes))
        rows = rng.choice(self.n, count, replace=False)
        Z, offset = self.problem.Z[rows], None if self.problem.offset is None else self.rows[3][rows]

        def density(z: np.ndarray) -> np.ndarray:
            theta = z.reshape(len(z), self.columns, -1)
            return np.concatenate(class_probabilities(family, Z, theta, np.float32, offset)).T

        return Probe(density, np.full(count * family.n_classes, 1 / count))
