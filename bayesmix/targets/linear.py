"""Linear models as targets, with the prior θ ~ N(0, τ²I): what they share, and the class models."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayesmix.sampler.laplace import laplace
from bayesmix.sampler.potential import Data, RowFormat
from bayesmix.sampler.target import Frames, Probe, Target
from bayesmix.targets.predict import class_probabilities
from condmodel.families import Array, ClassFamily, Logistic
from condmodel.problem import Problem

_CLASS_ROWS = 128  # the size of a probe
_ROWS_TO_SHARE = 5  # for each coefficient


@dataclass(frozen=True)
class ClassDensity:
    """z is θ, flattened. `constants` is (1/τ²,)."""

    family: ClassFamily

    def log_prior(self, z: Array, constants: Any) -> Array:
        return -0.5 * constants[0] * (z @ z)

    def log_lik(self, z: Array, rows: tuple[Array, ...], constants: Any) -> Array:
        # A row's term needs only seven digits, even where its linear predictor needs more.
        Z, y = rows
        if isinstance(self.family, Logistic):
            return self.family.log_prob((z.astype(Z.dtype) @ Z.T).astype(jnp.float32)[:, None], y, jnp)
        # With the rows along the last axis, XLA is three times as fast as on `Softmax.log_prob`.
        logits = (z.reshape(-1, self.family.outputs) @ self.family.contrasts).T.astype(Z.dtype) @ Z.T
        observed = y == jnp.arange(self.family.n_classes)[:, None]
        return jnp.sum(jax.nn.log_softmax(logits.astype(jnp.float32), axis=0) * observed, axis=0)


class LinearTarget(Target):
    """A model whose likelihood depends on θ through Zθ. `problem` is the sample in the user's order."""

    can_overflow = False
    samples_noise = False
    dtype: np.dtype = np.dtype(np.float64)  # of the design matrix that the sampler multiplies by

    def __init__(self, density: Any, problem: Problem, y: np.ndarray, constants: tuple[Any, ...]) -> None:
        self.problem, self.columns = problem, problem.Z.shape[1]
        self.outputs = problem.family.outputs
        super().__init__(density, (problem.Z, y), self.d + self.samples_noise, constants)

    @property
    def d(self) -> int:
        return self.columns * self.outputs

    @property
    def width(self) -> int:
        return self.row_formats()[0][0][0] * self.outputs + self.samples_noise

    def row_formats(self) -> list[RowFormat]:
        # 8, 24, 56, then a quarter more each time: wide steps while the columns cost less than the rest.
        columns = 8
        while columns < self.columns:
            columns = 2 * columns + 8 if columns < 56 else 8 * math.ceil(columns * 1.25 / 8)
        return [((columns,), self.dtype), ((), self.rows[1].dtype)]

    def theta(self, z: np.ndarray) -> np.ndarray:
        """The coefficients of draws (..., dim), as (..., columns of Z, K)."""
        return z[..., self.samples_noise :].reshape(*z.shape[:-1], self.columns, -1)


class ClassTarget(LinearTarget):
    """The logistic or softmax model.

    The sampler numbers the classes as they first appear, so that no draw depends on how labels are spelt.
    """

    only_walls = True

    def __init__(self, problem: Problem) -> None:
        family: Any = problem.family
        first = np.full(family.n_classes, len(problem.y))
        np.minimum.at(first, problem.y, np.arange(len(problem.y)))
        codes = np.argsort(np.argsort(first, kind="stable"))
        contrasts = family.contrasts if family.outputs > 1 else np.array([[-0.5, 0.5]])
        # In float32, the rounding error of a logit is about 1e-7 of its prior spread: here at most 1e-4.
        if 1e-6 < problem.prior_scale < 1e6 and problem.prior_scale * problem.radius(None) < 1000:
            self.dtype = np.dtype(np.float32)
        self._relabel = 2 * contrasts[:, codes] @ contrasts.T
        super().__init__(
            ClassDensity(family), problem, codes[problem.y].astype(np.int32), (problem.precision,)
        )

    def theta(self, z: np.ndarray) -> np.ndarray:
        return super().theta(z) @ self._relabel

    def probe(self, z: np.ndarray, rng: np.random.Generator) -> Probe:
        family: Any = self.problem.family
        count = min(self.n, _CLASS_ROWS, max(16, 512 // family.n_classes))
        Z = self.problem.Z[rng.choice(self.n, count, replace=False)]

        def density(z: np.ndarray) -> np.ndarray:
            probabilities = class_probabilities(family, Z, z.reshape(len(z), self.columns, -1), np.float32)
            return np.concatenate(probabilities).T

        return Probe(density, np.full(count * family.n_classes, 1 / count))

    def frames(self, data: Data, seen: np.ndarray, start: np.ndarray) -> Frames:
        return Frames(*laplace(partial(self._derivatives, data, seen), start))

    def _derivatives(self, data: Data, seen: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each chain's minus log posterior, with its gradient and Hessian."""
        family, precision, chains = self.problem.family, self.problem.precision, len(z)
        d, K = self.columns, family.outputs
        theta = z.reshape(chains, d, K)
        value, gradient = precision / 2 * np.sum(z**2, axis=1), precision * theta
        # Where all chains see many of the same rows, those rows' curvature is computed once, as a mean.
        common = int(np.argmin(np.append(seen.all(axis=0), False)))
        common *= common >= _ROWS_TO_SHARE * self.d
        hessian, by_output = (
            np.zeros((chains, K, K, d, d)),
            theta.swapaxes(1, 2).reshape(-1, d).astype(self.dtype),
        )
        for low, high, copies in ((0, common, 1), (common, seen.shape[1], chains)):
            size = max(64, 2**17 // (K * K * max(copies * d, 4 * chains)))
            for start in range(low, high, size):
                block = slice(start, min(start + size, high))
                Z, y, mask = data.host[0][block, :d], data.host[1][block], seen[:, block]
                columns, y = Z.T.copy(), y.astype(Z.dtype)
                eta = (by_output @ columns).reshape(chains, K, -1).swapaxes(1, 2)
                value -= np.sum(family.log_prob(eta, y) * mask, axis=1, dtype=float)
                slopes = (family.gradient(eta, y) * mask[..., None]).swapaxes(1, 2)
                gradient -= (slopes.reshape(-1, len(Z)) @ Z).reshape(chains, K, d).swapaxes(1, 2)
                curvature = family.curvature(eta) * mask[..., None, None]
                if copies == 1:
                    curvature = curvature.mean(axis=0, keepdims=True)
                weighted = curvature.transpose(0, 2, 3, 1).reshape(-1, 1, len(Z)).astype(
                    float
                ) * columns.astype(float)
                hessian += (weighted.reshape(-1, len(Z)) @ Z).reshape(copies, K, K, d, d)
        square = hessian.transpose(0, 3, 1, 4, 2).reshape(chains, d * K, d * K)
        return value, gradient.reshape(z.shape), square + precision * np.eye(d * K)
